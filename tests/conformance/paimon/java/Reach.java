import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.paimon.FileStore;
import org.apache.paimon.Snapshot;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.DataFilePathFactory;
import org.apache.paimon.manifest.FileEntry;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.FileSource;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.manifest.ManifestFileMeta;
import org.apache.paimon.utils.CompactedChangelogPathResolver;
import org.apache.paimon.utils.FileStorePathFactory;

/**
 * The files that one root needs, found with Paimon's own readers and path factories. A part that is missing is named
 * all the same, but not what it would have led to.
 */
final class Reach {
    private final Root root;
    private final FileStore<?> store;
    private final FileStorePathFactory paths;
    private final Map<String, List<ManifestEntry>> manifestCache;
    private final Set<String> files = new TreeSet<>();

    private Reach(Root root, Map<String, List<ManifestEntry>> manifestCache) {
        this.root = root;
        this.store = root.branch().store();
        this.paths = store.pathFactory();
        this.manifestCache = manifestCache;
    }

    static Set<String> of(Root root, Map<String, List<ManifestEntry>> manifestCache) throws IOException {
        Reach reach = new Reach(root, manifestCache);
        reach.walk();
        return reach.files;
    }

    private void walk() throws IOException {
        Snapshot snapshot = root.snapshot();
        boolean changelog = root.kind().equals("changelog");
        if (!changelog) {
            addState(snapshot);
        }
        if (root.kind().equals("tag")) {
            return;
        }
        if (snapshot.changelogManifestList() != null) {
            entries(snapshot.changelogManifestList()).forEach(this::addDataFile);
        } else if (root.streamsFromDataFiles() && (changelog || store.options().changelogLifecycleDecoupled())) {
            entries(snapshot.baseManifestList());
            entries(snapshot.deltaManifestList()).stream()
                    .filter(entry -> entry.file().fileSource().orElse(FileSource.APPEND) == FileSource.APPEND)
                    .forEach(this::addDataFile);
        }
    }

    private void addState(Snapshot snapshot) throws IOException {
        List<ManifestEntry> entries = entries(snapshot.baseManifestList());
        entries.addAll(entries(snapshot.deltaManifestList()));
        live(entries).forEach(this::addDataFile);

        String index = snapshot.indexManifest();
        if (index != null && add(paths.indexManifestFileFactory().toPath(index))) {
            for (IndexManifestEntry entry : store.indexManifestFileFactory().create().read(index)) {
                name(store.newIndexFileHandler().filePath(entry));
            }
        }
        if (snapshot.statistics() != null) {
            name(paths.statsFileFactory().toPath(snapshot.statistics()));
        }
        Map<String, String> properties = snapshot.properties() == null ? Map.of() : snapshot.properties();
        if (String.valueOf(snapshot.id()).equals(properties.get("reassign-snapshot-id"))) {
            name(paths.toManifestFilePath(properties.get("row-id-reassign.plan")));
        }
    }

    private static Collection<ManifestEntry> live(List<ManifestEntry> entries) {
        Map<FileEntry.Identifier, ManifestEntry> merged = new HashMap<>();
        FileEntry.mergeEntries(entries, merged);
        return merged.values().stream().filter(entry -> entry.kind() == FileKind.ADD).toList();
    }

    /** Names a list, its manifests and their sidecars, and returns the manifests' entries. */
    private List<ManifestEntry> entries(String list) throws IOException {
        List<ManifestEntry> entries = new ArrayList<>();
        if (!add(paths.toManifestListPath(list))) {
            return entries;
        }
        for (ManifestFileMeta manifest : store.manifestListFactory().create().read(list)) {
            sidecars(manifest).forEach(sidecar -> name(paths.toManifestFilePath((String) sidecar)));
            if (add(paths.toManifestFilePath(manifest.fileName()))) {
                entries.addAll(manifestCache.computeIfAbsent(
                        manifest.fileName(), name -> store.manifestFileFactory().create().read(name)));
            }
        }
        return entries;
    }

    /** Paimon 1.3 has no such method. */
    private static List<?> sidecars(ManifestFileMeta manifest) {
        try {
            Object names = ManifestFileMeta.class.getMethod("extraFiles").invoke(manifest);
            return names == null ? List.of() : (List<?>) names;
        } catch (NoSuchMethodException absent) {
            return List.of();
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private void addDataFile(ManifestEntry entry) {
        DataFilePathFactory bucket = paths.createDataFilePathFactory(entry.partition(), entry.bucket());
        // A slice of a packed changelog file resolves to the pack.
        name(CompactedChangelogPathResolver.resolveCompactedChangelogPath(bucket.toPath(entry)));
        entry.file().extraFiles().forEach(extra -> name(bucket.toAlignedPath(extra, entry)));
    }

    /** Names a file and says whether it exists. */
    private boolean add(Path file) throws IOException {
        name(file);
        return root.branch().fileIO().exists(file);
    }

    private void name(Path file) {
        files.add(file.toUri().getPath());
    }
}
