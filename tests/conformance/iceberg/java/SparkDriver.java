import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.FileMetadata;
import org.apache.iceberg.PartitionSpecParser;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.expressions.Literal;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.types.Types;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Spark SQL with the Hadoop catalog "lake" at args[0], and the few things that only Iceberg's API can do. */
public final class SparkDriver {
    private final SparkSession spark;
    private final HadoopTables tables = new HadoopTables();

    private SparkDriver(String warehouse) {
        spark = SparkSession.builder()
                .master("local[1]")
                .config("spark.ui.enabled", "false")
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .config("spark.sql.shuffle.partitions", "1")
                .config("spark.sql.adaptive.enabled", "false")
                .config("spark.sql.codegen.wholeStage", "false")
                .config("spark.sql.session.timeZone", "UTC")
                .config("spark.sql.datetime.java8API.enabled", "true")
                .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
                .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
                .config("spark.sql.catalog.lake.type", "hadoop")
                .config("spark.sql.catalog.lake.warehouse", warehouse)
                .config("spark.sql.catalog.lake.cache-enabled", "false")
                .config("spark.sql.defaultCatalog", "lake")
                .getOrCreate();
        spark.sparkContext().setLogLevel("ERROR");
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(new SparkDriver(args[0])::answer);
    }

    private Object answer(JsonObject request) {
        switch (text(request, "op")) {
            case "sql":
                return spark.sql(text(request, "text")).collectAsList().stream().map(SparkDriver::cells).toList();
            case "create":
                Schema schema = SchemaParser.fromJson(request.get("schema").toString());
                tables.create(schema, PartitionSpecParser.fromJson(schema, request.get("spec").toString()),
                        Map.of(), text(request, "location"));
                return null;
            case "add_text_column":
                tables.load(text(request, "location")).updateSchema()
                        .addColumn(text(request, "name"), Types.StringType.get(), Literal.of(text(request, "default")))
                        .commit();
                return null;
            case "add_file":
                addFile(request);
                return null;
            case "formats":
                return FormatFiles.answer(request);
            default:
                throw new IllegalArgumentException("unknown request " + request);
        }
    }

    /** Commits a data or delete file to an unpartitioned table, without statistics. */
    private void addFile(JsonObject request) {
        Table table = tables.load(text(request, "location"));
        InputFile file = table.io().newInputFile(text(request, "path"));
        long rows = request.get("rows").getAsLong();
        RowDelta commit = table.newRowDelta();
        if (request.has("equality_id")) {
            commit.addDeletes(FileMetadata.deleteFileBuilder(table.spec())
                    .ofEqualityDeletes(request.get("equality_id").getAsInt())
                    .withInputFile(file).withRecordCount(rows).build());
        } else if (request.get("deletes").getAsBoolean()) {
            commit.addDeletes(FileMetadata.deleteFileBuilder(table.spec())
                    .ofPositionDeletes().withInputFile(file).withRecordCount(rows).build());
        } else {
            commit.addRows(DataFiles.builder(table.spec()).withInputFile(file).withRecordCount(rows).build());
        }
        commit.commit();
    }

    private static String text(JsonObject request, String key) {
        return request.get(key).getAsString();
    }

    private static List<String> cells(Row row) {
        List<String> cells = new ArrayList<>();
        for (int i = 0; i < row.size(); i++) {
            Object cell = row.get(i);
            if (cell instanceof byte[] bytes) {
                cells.add(HexFormat.of().formatHex(bytes));
            } else {
                cells.add(cell == null ? null : cell.toString());
            }
        }
        return cells;
    }
}
