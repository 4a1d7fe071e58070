package dev.lakeside.flink.procedure;

import dev.lakeside.flink.client.SidecarException;
import dev.lakeside.v1.CallReply;
import dev.lakeside.v1.Cell;
import dev.lakeside.v1.Column;
import dev.lakeside.v1.ColumnType;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.flink.types.Row;

/** A reply as Flink rows. */
final class Results {
    static final List<Column> REPORT_COLUMNS = List.of(text("item"), text("detail"));

    private Results() {
    }

    static Row[] rows(CallReply reply, List<Column> declared) {
        if (reply.getRowsCount() > 0 && !types(reply.getColumnsList()).equals(types(declared))) {
            throw new SidecarException("The call succeeded, but its result has other columns than this plug-in "
                    + "declares. Use the plug-in of the sidecar's release. The result: " + List.of(report(reply)));
        }
        return ErasureProof.withHolder(reply).getRowsList().stream()
                .map(row -> Row.of(row.getCellsList().stream().map(Results::value).toArray()))
                .toArray(Row[]::new);
    }

    /** Everything in the reply, one fact to a row. */
    static Row[] report(CallReply reply) {
        List<Row> facts = new ArrayList<>();
        for (dev.lakeside.v1.Row row : reply.getRowsList()) {
            for (int i = 0; i < Math.min(row.getCellsCount(), reply.getColumnsCount()); i++) {
                facts.add(fact(reply.getColumns(i).getName(), value(row.getCells(i))));
            }
        }
        facts.add(fact("deleted_files", reply.getDeletedFiles()));
        facts.add(fact("deleted_bytes", reply.getDeletedBytes()));
        reply.getDeletedByKindList().forEach(total -> {
            facts.add(fact("deleted_files." + total.getKind(), total.getFiles()));
            facts.add(fact("deleted_bytes." + total.getKind(), total.getBytes()));
        });
        if (reply.hasSnapshotId()) {
            facts.add(fact("expected_snapshot_id", reply.getSnapshotId()));
        }
        reply.getDetailsList().forEach(detail -> facts.add(fact(detail.getName(), detail.getValue())));
        reply.getWarningsList().forEach(warning -> facts.add(fact("warning", warning)));
        return facts.toArray(Row[]::new);
    }

    private static Row fact(String item, Object detail) {
        return Row.of(item, detail == null ? null : detail.toString());
    }

    private static Object value(Cell cell) {
        switch (cell.getValueCase()) {
            case TEXT:
                return cell.getText();
            case INTEGER:
                return cell.getInteger();
            default:
                return null;
        }
    }

    private static List<ColumnType> types(List<Column> columns) {
        return columns.stream().map(Column::getType).collect(Collectors.toList());
    }

    private static Column text(String name) {
        return Column.newBuilder().setName(name).setType(ColumnType.COLUMN_TYPE_STRING).build();
    }
}
