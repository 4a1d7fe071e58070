import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;

/** Java Paimon as the benchmarks use it: it builds their tables, and runs its own procedures on them. */
public final class PaimonPeer extends PaimonWriter {
    private History history;
    private final List<String> listed = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        PaimonPeer peer = new PaimonPeer();
        JsonLines.serve(json -> peer.answer(new Request(json)));
    }

    @Override
    Object answer(Request request) throws Exception {
        switch (request.text("op")) {
            case "begin_history" -> history = new History(table(request));
            case "grow" -> history.grow(
                    request.number("rounds").intValue(),
                    request.number("added").intValue(),
                    request.number("compacted").intValue(),
                    request.number("tag_every").intValue());
            case "list_files" -> listFiles(request);
            case "save_listed" -> Files.write(Path.of(request.text("file")), listed);
            case "call" -> {
                return Procedures.call(catalog(request), request.text("procedure"), request.map("arguments"));
            }
            default -> {
                return super.answer(request);
            }
        }
        return null;
    }

    /** Reads these columns of the `$files` system table, and keeps the first. */
    private void listFiles(Request request) throws Exception {
        Table files = catalog(request).getTable(Identifier.fromString(request.text("table") + "$files"));
        ReadBuilder read = files.newReadBuilder().withReadType(files.rowType().project(request.list("columns")));
        listed.clear();
        try (RecordReader<InternalRow> rows = read.newRead().createReader(read.newScan().plan())) {
            rows.forEachRemaining(row -> listed.add(row.getString(0).toString()));
        }
    }
}
