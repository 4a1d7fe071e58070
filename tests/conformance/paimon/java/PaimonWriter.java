import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.manifest.ManifestCommittable;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.table.sink.TableWriteImpl;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;
import org.apache.paimon.types.RowKind;

/** Writes and reads tables through the API that every Paimon from 0.8 to 2.1 has. */
public class PaimonWriter {
    private static final long BATCH_COMMIT = Long.MAX_VALUE;
    private static final int DYNAMIC_BUCKETS = 2;

    private final Map<String, Catalog> catalogs = new HashMap<>();
    private final IOManager spill = IOManager.create(System.getProperty("java.io.tmpdir"));

    public static void main(String[] args) throws Exception {
        PaimonWriter writer = new PaimonWriter();
        JsonLines.serve(json -> writer.answer(new Request(json)));
    }

    Object answer(Request request) throws Exception {
        switch (request.text("op")) {
            case "create" -> create(request);
            case "alter" -> alter(request);
            case "write" -> write(request);
            case "compact" -> compact(table(request));
            case "tag" -> table(request).createTag(request.text("name"), request.number("snapshot"));
            case "expire_as_writer" -> expireAsWriter(table(request));
            case "read" -> {
                return Rows.scan(table(request), request.map("partition"));
            }
            default -> throw new IllegalArgumentException("unknown op " + request.text("op"));
        }
        return null;
    }

    Catalog catalog(Request request) {
        String warehouse = request.text("warehouse");
        return catalogs.computeIfAbsent(warehouse + request.map("catalog_options"), key -> {
            Options options = new Options(request.map("catalog_options"));
            options.set("warehouse", warehouse);
            // Files change behind this JVM's back.
            options.set("cache-enabled", "false");
            return CatalogFactory.createCatalog(CatalogContext.create(options));
        });
    }

    FileStoreTable table(Request request) throws Exception {
        return (FileStoreTable) catalog(request).getTable(identifier(request)).copy(request.map("options"));
    }

    void compact(FileStoreTable table) throws Exception {
        try (TableWriteImpl<?> write = newWrite(table)) {
            Set<List<Object>> buckets = new HashSet<>();
            for (ManifestEntry entry : table.store().newScan().plan().files()) {
                if (entry.bucket() >= 0 && buckets.add(List.of(entry.partition(), entry.bucket()))) {
                    write.compact(entry.partition(), entry.bucket(), true);
                }
            }
            commit(table, write.prepareCommit(true, BATCH_COMMIT), null, null);
        }
    }

    static void commit(
            FileStoreTable table, List<CommitMessage> messages, Long watermark, Map<String, String> overwrite)
            throws Exception {
        ManifestCommittable committable = new ManifestCommittable(BATCH_COMMIT, watermark);
        messages.forEach(committable::addFileCommittable);
        try (TableCommitImpl commit = newCommit(table)) {
            commit.withOverwrite(overwrite).commit(committable);
        }
    }

    static TableCommitImpl newCommit(FileStoreTable table) {
        return table.newCommit(UUID.randomUUID().toString());
    }

    private TableWriteImpl<?> newWrite(FileStoreTable table) {
        return table.newWrite(UUID.randomUUID().toString()).withIOManager(spill);
    }

    private void create(Request request) throws Exception {
        Schema.Builder schema = Schema.newBuilder()
                .partitionKeys(request.list("partition_keys"))
                .primaryKey(request.list("primary_key"))
                .options(request.map("options"));
        request.map("columns").forEach((name, type) -> schema.column(name, type(type)));
        catalog(request).createDatabase(identifier(request).getDatabaseName(), true);
        catalog(request).createTable(identifier(request), schema.build(), false);
    }

    private void alter(Request request) throws Exception {
        List<SchemaChange> changes = new ArrayList<>();
        request.map("set").forEach((key, value) -> changes.add(SchemaChange.setOption(key, value)));
        request.map("add").forEach((name, type) -> changes.add(SchemaChange.addColumn(name, type(type))));
        request.list("drop").forEach(name -> changes.add(SchemaChange.dropColumn(name)));
        catalog(request).alterTable(identifier(request), changes, false);
    }

    private void write(Request request) throws Exception {
        FileStoreTable table = table(request);
        Map<String, String> overwrite = request.has("overwrite") ? request.map("overwrite") : null;
        if (overwrite != null && "input".equals(table.options().get("changelog-producer"))) {
            // An overwrite would write changelog files and then drop them from its commit, leaving orphans.
            table = table.copy(Map.of("changelog-producer", "none"));
        }
        RowKind kind = RowKind.valueOf(request.text("kind"));
        boolean dynamic = !table.primaryKeys().isEmpty() && table.coreOptions().bucket() == -1;
        try (TableWriteImpl<?> write = newWrite(table).withIgnorePreviousFiles(overwrite != null)) {
            for (List<String> cells : request.rows("rows")) {
                if (dynamic) {
                    // The engine assigns dynamic buckets. Any choice that is stable for a key will do.
                    int bucket = Math.floorMod(cells.get(0).hashCode(), DYNAMIC_BUCKETS);
                    write.write(Rows.parse(kind, cells, table.rowType()), bucket);
                } else {
                    write.write(Rows.parse(kind, cells, table.rowType()));
                }
            }
            commit(table, write.prepareCommit(true, BATCH_COMMIT), request.number("watermark"), overwrite);
        }
    }

    private static void expireAsWriter(FileStoreTable table) throws Exception {
        try (TableCommitImpl commit = newCommit(table)) {
            commit.expireSnapshots();
        }
    }

    private static Identifier identifier(Request request) {
        return Identifier.fromString(request.text("table"));
    }

    private static DataType type(String text) {
        return DataTypeJsonParser.parseDataType(new TextNode(text));
    }
}
