import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.exec.vector.BytesColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.ColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.LongColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.TimestampColumnVector;
import org.apache.hadoop.hive.ql.exec.vector.VectorizedRowBatch;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileMetadata;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericDataUtil;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.Variants;
import org.apache.orc.OrcFile;
import org.apache.orc.TypeDescription;
import org.apache.orc.Writer;

/** Writes the ORC and Avro files that Spark's SQL cannot, and reads the types that it lacks. */
final class FormatFiles {
    private FormatFiles() { }

    static Object answer(JsonObject request) {
        try {
            return switch (text(request, "what")) {
                case "create" -> create(request);
                case "commit" -> commit(request);
                case "read" -> read(request);
                case "hive_orc" -> hiveOrc(request);
                default -> throw new IllegalArgumentException("unknown request " + request);
            };
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static String create(JsonObject request) {
        Map<String, String> properties = new LinkedHashMap<>();
        request.getAsJsonObject("properties").asMap().forEach((key, value) -> properties.put(key, value.getAsString()));
        Schema schema = SchemaParser.fromJson(request.get("schema").toString());
        return new HadoopTables().create(schema, PartitionSpec.unpartitioned(), properties, text(request, "location"))
                .location();
    }

    /** A data file of an unpartitioned table or, with a schema of its own, a delete file. Returns its path. */
    private static String commit(JsonObject request) throws IOException {
        Table table = new HadoopTables().load(text(request, "location"));
        Schema schema = request.has("schema") ? SchemaParser.fromJson(request.get("schema").toString())
                : table.schema();
        FileFormat format = FileFormat.fromString(text(request, "format"));
        String path = table.locationProvider().newDataLocation(format.addExtension(UUID.randomUUID().toString()));
        DataWriter<Record> writer = new GenericFileWriterFactory.Builder(table)
                .dataFileFormat(format).dataSchema(schema).build()
                .newDataWriter(EncryptedFiles.plainAsEncryptedOutput(table.io().newOutputFile(path)), table.spec(),
                        null);
        try (writer) {
            request.getAsJsonArray("rows").forEach(row -> writer.write((Record) value(schema.asStruct(), row)));
        }
        DataFile file = writer.toDataFile();
        if (!request.has("schema")) {
            table.newAppend().appendFile(file).commit();
            return path;
        }
        FileMetadata.Builder deletes = FileMetadata.deleteFileBuilder(table.spec())
                .withPath(path).withFileSizeInBytes(file.fileSizeInBytes()).withRecordCount(file.recordCount());
        int[] keys = request.getAsJsonArray("keys").asList().stream().mapToInt(JsonElement::getAsInt).toArray();
        deletes = keys.length == 0 ? deletes.ofPositionDeletes() : deletes.ofEqualityDeletes(keys);
        table.newRowDelta().addDeletes(deletes.build()).commit();
        return path;
    }

    /** A struct is an array of its fields, and a map an array of pairs. */
    private static Object value(Type type, JsonElement json) {
        if (json.isJsonNull()) {
            return null;
        }
        switch (type.typeId()) {
            case STRUCT:
                Record record = GenericRecord.create(type.asStructType());
                List<Types.NestedField> fields = type.asStructType().fields();
                for (int i = 0; i < fields.size(); i++) {
                    record.set(i, value(fields.get(i).type(), json.getAsJsonArray().get(i)));
                }
                return record;
            case LIST:
                return json.getAsJsonArray().asList().stream()
                        .map(x -> value(type.asListType().elementType(), x)).toList();
            case MAP:
                Map<Object, Object> map = new LinkedHashMap<>();
                for (JsonElement pair : json.getAsJsonArray()) {
                    map.put(value(type.asMapType().keyType(), pair.getAsJsonArray().get(0)),
                            value(type.asMapType().valueType(), pair.getAsJsonArray().get(1)));
                }
                return map;
            case VARIANT:
                return Variant.of(Variants.emptyMetadata(), Variants.of(json.getAsString()));
            case GEOMETRY:
            case GEOGRAPHY:
                return ByteBuffer.wrap(HexFormat.of().parseHex(json.getAsString()));
            default:
                return GenericDataUtil.internalToGeneric(type, SingleValueParser.fromJson(type, json.toString()));
        }
    }

    private static List<Object> read(JsonObject request) throws IOException {
        List<Object> rows = new ArrayList<>();
        Table table = new HadoopTables().load(text(request, "location"));
        try (CloseableIterable<Record> records = IcebergGenerics.read(table).build()) {
            records.forEach(record -> rows.add(shown(record)));
        }
        return rows;
    }

    private static Object shown(Object value) {
        if (value instanceof Record record) {
            List<Object> fields = new ArrayList<>();
            for (int i = 0; i < record.size(); i++) {
                fields.add(shown(record.get(i)));
            }
            return fields;
        } else if (value instanceof List<?> list) {
            return list.stream().map(FormatFiles::shown).toList();
        } else if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream().map(e -> shown(e.getKey()) + "=" + shown(e.getValue())).sorted().toList();
        } else if (value instanceof ByteBuffer buffer) {
            byte[] bytes = new byte[buffer.remaining()];
            buffer.duplicate().get(bytes);
            return shown(bytes);
        } else if (value instanceof Variant variant) {
            return Variant.toString(variant);
        }
        return value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(value);
    }

    /** As Hive writes in that zone. A timestamp is given as seconds and nanoseconds, and a date as days. */
    private static Object hiveOrc(JsonObject request) throws IOException {
        Configuration settings = new Configuration();
        request.getAsJsonObject("settings").asMap().forEach((key, value) -> settings.set(key, value.getAsString()));
        TypeDescription schema = TypeDescription.fromString(text(request, "schema"));
        JsonArray rows = request.getAsJsonArray("rows");
        VectorizedRowBatch batch = schema.createRowBatch(rows.size());
        for (JsonElement row : rows) {
            for (int i = 0; i < batch.numCols; i++) {
                set(batch.cols[i], batch.size, row.getAsJsonArray().get(i));
            }
            batch.size++;
        }
        TimeZone usual = TimeZone.getDefault();
        TimeZone.setDefault(TimeZone.getTimeZone(text(request, "zone")));
        Path path = new Path(text(request, "path"));
        try (Writer writer = OrcFile.createWriter(path, OrcFile.writerOptions(settings).setSchema(schema))) {
            writer.addRowBatch(batch);
        } finally {
            TimeZone.setDefault(usual);
        }
        return null;
    }

    private static void set(ColumnVector column, int row, JsonElement json) {
        if (json.isJsonNull()) {
            column.noNulls = false;
            column.isNull[row] = true;
        } else if (column instanceof TimestampColumnVector times) {
            times.nanos[row] = json.getAsJsonArray().get(1).getAsInt();
            times.time[row] = json.getAsJsonArray().get(0).getAsLong() * 1000 + times.nanos[row] / 1_000_000;
        } else if (column instanceof BytesColumnVector strings) {
            byte[] bytes = json.getAsString().getBytes(StandardCharsets.UTF_8);
            strings.setRef(row, bytes, 0, bytes.length);
        } else {
            ((LongColumnVector) column).vector[row] = json.getAsLong();
        }
    }

    private static String text(JsonObject request, String key) {
        return request.get(key).getAsString();
    }
}
