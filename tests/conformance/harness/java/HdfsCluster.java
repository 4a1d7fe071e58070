import com.google.gson.JsonObject;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** Two NameNodes, of which one is active, and a DataNode. */
public final class HdfsCluster {
    private static final int UPLOADS = 32;

    private final Configuration settings = new HdfsConfiguration();
    private MiniDFSCluster cluster;
    private int active;

    private HdfsCluster() {
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(new HdfsCluster()::answer);
    }

    private Object answer(JsonObject request) throws Exception {
        switch (request.get("op").getAsString()) {
            case "start" -> {
                request.getAsJsonObject("settings").asMap().forEach((key, to) -> settings.set(key, to.getAsString()));
                cluster = new MiniDFSCluster.Builder(settings, new File("cluster").getAbsoluteFile())
                        .nnTopology(MiniDFSNNTopology.simpleHATopology()).build();
                cluster.transitionToActive(active);
                cluster.waitActive();
                return List.of(cluster.getNameNodePort(0), cluster.getNameNodePort(1));
            }
            case "fail_over" -> {
                cluster.transitionToStandby(active);
                active = 1 - active;
                cluster.transitionToActive(active);
            }
            case "upload" -> upload(Paths.get(request.get("folder").getAsString()), path(request, "path"));
            case "download" -> FileUtil.copy(hdfs(), path(request, "path"), disk(), path(request, "folder"), false,
                    settings);
            case "list" -> {
                return list(path(request, "path"), new ArrayList<>());
            }
            default -> throw new IllegalArgumentException("unknown request " + request);
        }
        return null;
    }

    /** Side by side, since each file mostly waits for the DataNode. */
    private void upload(java.nio.file.Path folder, Path target) throws Exception {
        FileSystem hdfs = hdfs();
        ExecutorService pool = Executors.newFixedThreadPool(UPLOADS);
        try (Stream<java.nio.file.Path> files = Files.walk(folder)) {
            List<Future<Long>> uploads = files.filter(Files::isRegularFile).map(file -> pool.submit(() -> {
                try (OutputStream copy = hdfs.create(new Path(target + "/" + folder.relativize(file)))) {
                    return Files.copy(file, copy);
                }
            })).toList();
            for (Future<Long> upload : uploads) {
                upload.get();
            }
        } finally {
            pool.shutdown();
        }
    }

    /** A directory ends in a slash. */
    private List<String> list(Path directory, List<String> found) throws IOException {
        for (FileStatus entry : hdfs().listStatus(directory)) {
            found.add(entry.getPath().toUri().getPath() + (entry.isDirectory() ? "/" : ""));
            if (entry.isDirectory()) {
                list(entry.getPath(), found);
            }
        }
        return found;
    }

    private FileSystem hdfs() throws IOException {
        return FileSystem.get(URI.create("hdfs://localhost:" + cluster.getNameNodePort(active)), settings);
    }

    private FileSystem disk() throws IOException {
        return FileSystem.getLocal(settings).getRaw();
    }

    private static Path path(JsonObject request, String name) {
        return new Path(request.get(name).getAsString());
    }
}
