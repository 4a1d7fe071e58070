import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypes;

/** The Paimon judge, and what only the tests of the Iceberg view ask of it. */
public final class ViewWriter {
    private static final PaimonJudge JUDGE = new PaimonJudge();

    private ViewWriter() {
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(json -> answer(new Request(json)));
    }

    private static Object answer(Request request) throws Exception {
        Catalog catalog = JUDGE.catalog(request);
        String table = request.text("table");
        switch (request.text("op")) {
            case "read_top_level":
                return Rows.scan(catalog.getTable(Identifier.fromString(table + "$ro")), request.map("partition"));
            case "tagged":
                return JUDGE.table(request).tagManager().getOrThrow(request.text("name")).id();
            case "add_nested_column":
                catalog.alterTable(Identifier.fromString(table), SchemaChange.addColumn("nested", nested()), false);
                return null;
            default:
                return JUDGE.answer(request);
        }
    }

    private static DataType nested() {
        DataType lists = DataTypes.ARRAY(DataTypes.ARRAY(DataTypes.INT().notNull()));
        return DataTypes.ROW(
                DataTypes.FIELD(0, "lists", lists, "a comment"),
                DataTypes.FIELD(1, "map", DataTypes.MAP(DataTypes.STRING(), DataTypes.DECIMAL(10, 2))),
                DataTypes.FIELD(2, "bag", DataTypes.MULTISET(DataTypes.STRING())));
    }
}
