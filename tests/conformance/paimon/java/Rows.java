import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.TypeUtils;

/** Rows to and from lists of text. */
final class Rows {
    private Rows() {
    }

    static GenericRow parse(RowKind kind, List<String> cells, RowType type) {
        GenericRow row = new GenericRow(kind, type.getFieldCount());
        for (int i = 0; i < cells.size(); i++) {
            row.setField(i, value(cells.get(i), type.getTypeAt(i)));
        }
        return row;
    }

    /** A batch read as an engine does it. The filter prunes partitions; it is not applied to single rows. */
    static List<List<String>> scan(Table table, Map<String, String> partition) throws IOException {
        RowType type = table.rowType();
        PredicateBuilder builder = new PredicateBuilder(type);
        List<Predicate> filters = new ArrayList<>();
        partition.forEach((key, text) -> {
            int field = type.getFieldIndex(key);
            Object value = value(text, type.getTypeAt(field));
            filters.add(value == null ? builder.isNull(field) : builder.equal(field, value));
        });
        ReadBuilder read = table.newReadBuilder().withFilter(filters);
        return drain(read.newRead().createReader(read.newScan().plan()), type);
    }

    static List<List<String>> drain(RecordReader<InternalRow> reader, RowType type) throws IOException {
        List<List<String>> rows = new ArrayList<>();
        reader.forEachRemaining(row -> {
            List<String> cells = new ArrayList<>();
            for (int i = 0; i < type.getFieldCount(); i++) {
                Object cell = InternalRow.createFieldGetter(type.getTypeAt(i), i).getFieldOrNull(row);
                cells.add(text(cell));
            }
            rows.add(cells);
        });
        rows.sort(Comparator.comparing(Object::toString));
        return rows;
    }

    private static String text(Object cell) {
        if (cell instanceof byte[] bytes) {
            return Arrays.toString(bytes);
        }
        // A blob is read lazily and prints as its address. Older versions lack its class.
        boolean blob = cell != null && cell.getClass().getSimpleName().startsWith("Blob");
        return blob ? "blob" : Objects.toString(cell, null);
    }

    private static Object value(String text, DataType type) {
        return text == null ? null : TypeUtils.castFromString(text, type);
    }
}
