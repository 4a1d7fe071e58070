import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Files;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.types.Conversions;

/** Java Iceberg as a reader. Each request loads the table anew, from its folder or from one metadata file. */
public final class IcebergReader {
    private static final HadoopTables TABLES = new HadoopTables(new Configuration());

    private IcebergReader() {
    }

    public static void main(String[] args) throws IOException {
        JsonLines.serve(IcebergReader::answer);
    }

    private static Object answer(JsonObject request) throws IOException {
        Table table = load(request);
        return switch (request.get("op").getAsString()) {
            case "read_all" -> readAll(table);
            case "read" -> read(table, request);
            case "files" -> files(table);
            case "manifests" -> manifests(table);
            default -> throw new IllegalArgumentException("unknown op " + request.get("op"));
        };
    }

    private static Table load(JsonObject request) {
        BaseTable table = (BaseTable) TABLES.load(request.get("location").getAsString());
        Map<String, JsonElement> copies = request.getAsJsonObject("copies").asMap();
        if (copies.isEmpty()) {
            return table;
        }
        return new BaseTable(new StaticTableOperations(table.operations().current(), new Copies(copies)), table.name());
    }

    /** Reads objects from the folders that hold copies of their warehouses. A path outside them is an error. */
    private record Copies(Map<String, JsonElement> folders) implements FileIO {
        @Override
        public InputFile newInputFile(String path) {
            String uri = folders.keySet().stream().filter(path::startsWith).findAny()
                    .orElseThrow(() -> new IllegalArgumentException(path + " is not in the bucket"));
            return Files.localInput(folders.get(uri).getAsString() + path.substring(uri.length()));
        }

        @Override
        public OutputFile newOutputFile(String path) {
            throw new UnsupportedOperationException(path);
        }

        @Override
        public void deleteFile(String path) {
            throw new UnsupportedOperationException(path);
        }
    }

    /** The head, and every snapshot that the metadata lists. */
    private static Object readAll(Table table) throws IOException {
        Map<Long, Object> snapshots = new TreeMap<>();
        for (Snapshot snapshot : table.snapshots()) {
            long id = snapshot.snapshotId();
            snapshots.put(id, rows(IcebergGenerics.read(table).useSnapshot(id)));
        }
        Map<String, Long> refs = new TreeMap<>();
        table.refs().forEach((name, ref) -> {
            if (ref.isTag()) {
                refs.put(name, table.snapshot(name).snapshotId());
            }
        });
        return Map.of("uuid", table.uuid().toString(), "head", table.currentSnapshot().snapshotId(),
                "rows", rows(IcebergGenerics.read(table)), "snapshots", snapshots, "refs", refs);
    }

    private static Object read(Table table, JsonObject request) throws IOException {
        IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table);
        if (!request.get("ref").isJsonNull()) {
            scan = scan.useSnapshot(table.snapshot(request.get("ref").getAsString()).snapshotId());
        }
        Expression filter = Expressions.alwaysTrue();
        for (Map.Entry<String, JsonElement> term : request.getAsJsonObject("where").entrySet()) {
            filter = Expressions.and(filter, equal(term.getKey(), term.getValue()));
        }
        return rows(scan.where(filter));
    }

    private static Expression equal(String column, JsonElement value) {
        if (value.isJsonNull()) {
            return Expressions.isNull(column);
        }
        return value.getAsJsonPrimitive().isNumber()
                ? Expressions.equal(column, value.getAsLong())
                : Expressions.equal(column, value.getAsString());
    }

    /** The manifest lists and manifests of the whole history. */
    private static Object manifests(Table table) {
        List<String> paths = new ArrayList<>();
        for (Snapshot snapshot : table.snapshots()) {
            paths.add(snapshot.manifestListLocation());
            snapshot.allManifests(table.io()).forEach(manifest -> paths.add(manifest.path()));
        }
        return paths;
    }

    /** By path, all that the head's manifests say about a data file. */
    private static Object files(Table table) throws IOException {
        Map<String, Object> files = new TreeMap<>();
        try (CloseableIterable<FileScanTask> tasks = table.newScan().includeColumnStats().planFiles()) {
            for (FileScanTask task : tasks) {
                Map<String, Object> file = new LinkedHashMap<>();
                file.put("partition", task.spec().partitionToPath(task.partition()));
                file.put("format", task.file().format());
                file.put("rows", task.file().recordCount());
                file.put("bytes", task.file().fileSizeInBytes());
                file.put("nulls", task.file().nullValueCounts());
                file.put("lower", bounds(table, task.file().lowerBounds()));
                file.put("upper", bounds(table, task.file().upperBounds()));
                file.put("first_row_id", task.file().firstRowId());
                file.put("deleted_rows", task.deletes().stream().mapToLong(delete -> delete.recordCount()).sum());
                files.put(task.file().location(), file);
            }
        }
        return files;
    }

    private static Map<Integer, String> bounds(Table table, Map<Integer, ByteBuffer> bounds) {
        Map<Integer, String> texts = new TreeMap<>();
        if (bounds != null) {
            bounds.forEach((id, bytes) -> {
                if (table.schema().findType(id) != null) {
                    texts.put(id, text(Conversions.fromByteBuffer(table.schema().findType(id), bytes)));
                }
            });
        }
        return texts;
    }

    private static List<List<String>> rows(IcebergGenerics.ScanBuilder scan) throws IOException {
        List<List<String>> rows = new ArrayList<>();
        try (CloseableIterable<Record> records = scan.build()) {
            for (Record record : records) {
                List<String> cells = new ArrayList<>();
                for (int i = 0; i < record.size(); i++) {
                    // Reading a file that has a deletion vector adds the row's position.
                    if (MetadataColumns.nonMetadataColumn(record.struct().fields().get(i).name())) {
                        cells.add(text(record.get(i)));
                    }
                }
                rows.add(cells);
            }
        }
        rows.sort(Comparator.comparing(Object::toString));
        return rows;
    }

    private static String text(Object value) {
        if (value instanceof ByteBuffer bytes) {
            return StandardCharsets.ISO_8859_1.decode(bytes.duplicate()).toString();
        }
        return value == null ? null : value.toString();
    }
}
