package dev.lakeside.flink.procedure;

import dev.lakeside.v1.CallReply;
import dev.lakeside.v1.Cell;
import dev.lakeside.v1.Column;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/** The dry run of an erase is its proof, and its result has no column of its own for what still holds the rows. */
final class ErasureProof {
    private static final Set<String> WORK_LEFT = Set.of("deleted_rows", "dropped_files", "rewritten_files");
    /** Iceberg's id for no snapshot. */
    private static final long ONLY_FILES = -1;

    private ErasureProof() {
    }

    /** Where a row of zeros would pass for a clean table, its {@code snapshot_id} gets the newest holder. */
    static CallReply withHolder(CallReply reply) {
        List<String> columns = reply.getColumnsList().stream().map(Column::getName).collect(Collectors.toList());
        int place = columns.indexOf("snapshot_id");
        boolean isHeld = reply.getDetailsList().stream().anyMatch(detail -> detail.getName().startsWith("held_by_"));
        boolean isOfADelete = place >= 0 && columns.containsAll(WORK_LEFT) && reply.getRowsCount() == 1;
        if (!reply.getDryRun() || !isHeld || !isOfADelete) {
            return reply;
        }
        if (WORK_LEFT.stream().map(columns::indexOf).anyMatch(i -> reply.getRows(0).getCells(i).getInteger() > 0)) {
            return reply;
        }
        long holder = reply.getDetailsList().stream()
                .filter(detail -> detail.getName().equals("held_by_snapshot"))
                .mapToLong(detail -> Long.parseLong(detail.getValue()))
                .reduce(ONLY_FILES, (older, newer) -> newer);
        return reply.toBuilder()
                .setRows(0, reply.getRows(0).toBuilder().setCells(place, Cell.newBuilder().setInteger(holder)))
                .build();
    }
}
