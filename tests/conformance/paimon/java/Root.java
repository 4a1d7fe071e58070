import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.Snapshot;
import org.apache.paimon.fs.FileStatus;
import org.apache.paimon.fs.Path;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.ScanMode;
import org.apache.paimon.table.source.Split;

/** A snapshot, tag or long-lived changelog of one branch, and the rows that Java reads from it. */
record Root(FileStoreTable branch, String kind, Path file, Snapshot snapshot) {
    /** Lists the folders instead of trusting the hints, so that snapshots below EARLIEST are found too. */
    static List<Root> all(FileStoreTable table) throws IOException {
        List<Root> roots = new ArrayList<>();
        addRoots(table, "main", table.location(), roots);
        for (String name : table.branchManager().branches()) {
            addRoots(table, name, new Path(table.location(), "branch/branch-" + name), roots);
        }
        return roots;
    }

    private static void addRoots(FileStoreTable table, String name, Path folder, List<Root> roots) throws IOException {
        // Opened only if it has a root: a purge that is under way may have taken its schema.
        FileStoreTable branch = null;
        for (String kind : List.of("snapshot", "tag", "changelog")) {
            if (!table.fileIO().exists(new Path(folder, kind))) {
                continue;
            }
            for (FileStatus status : table.fileIO().listStatus(new Path(folder, kind))) {
                Path file = status.getPath();
                if (!status.isDir() && file.getName().startsWith(kind + "-")) {
                    branch = branch == null ? table.switchToBranch(name) : branch;
                    roots.add(new Root(branch, kind, file, Snapshot.fromJson(branch.fileIO().readFileUtf8(file))));
                }
            }
        }
    }

    /** With no producer, a streaming reader follows the appended data files instead of changelog files. */
    boolean streamsFromDataFiles() {
        return branch.coreOptions().changelogProducer() == CoreOptions.ChangelogProducer.NONE;
    }

    /** The table's state, by time travel. */
    List<List<String>> rows() throws IOException {
        String name = file.getName().substring(kind.length() + 1);
        return switch (kind) {
            case "snapshot" -> Rows.scan(branch.copy(Map.of("scan.snapshot-id", name)), Map.of());
            case "tag" -> Rows.scan(branch.copy(Map.of("scan.tag-name", name)), Map.of());
            default -> List.of();
        };
    }

    /** What a streaming reader gets from this commit. */
    List<List<String>> changes() throws IOException {
        boolean appends = streamsFromDataFiles() && snapshot.commitKind() == Snapshot.CommitKind.APPEND;
        if (kind.equals("tag") || !appends && snapshot.changelogManifestList() == null) {
            return List.of();
        }
        ScanMode mode = snapshot.changelogManifestList() == null ? ScanMode.DELTA : ScanMode.CHANGELOG;
        List<Split> splits = branch.newSnapshotReader().withSnapshot(snapshot).withMode(mode).read().splits();
        return Rows.drain(branch.newRead().createReader(splits), branch.rowType());
    }
}
