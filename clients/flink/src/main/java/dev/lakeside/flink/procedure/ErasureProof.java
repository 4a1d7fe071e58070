package dev.lakeside.flink.procedure;

import dev.lakeside.flink.client.SidecarException;
import dev.lakeside.v1.CallReply;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** The dry run of an erase is its proof, and its result has no column for what still holds the rows. */
final class ErasureProof {
    private static final Set<String> WORK_LEFT = Set.of("deleted_rows", "dropped_files", "rewritten_files");
    private static final int HOLDERS_SHOWN = 20;

    private ErasureProof() {
    }

    /** Fails where a row of zeros would pass for a clean table. */
    static void check(CallReply reply) {
        List<String> holders = reply.getDetailsList().stream()
                .filter(detail -> detail.getName().startsWith("held_by_"))
                .map(detail -> detail.getName() + " " + detail.getValue())
                .collect(Collectors.toList());
        if (reply.getDryRun() && !holders.isEmpty() && showsNoWork(reply)) {
            throw new SidecarException("The rows are still stored: "
                    + holders.stream().limit(HOLDERS_SHOWN).collect(Collectors.joining(", "))
                    + ". CALL dry_run.delete_from_dataset returns the whole report. "
                    + String.join(". ", reply.getWarningsList()));
        }
    }

    private static boolean showsNoWork(CallReply reply) {
        int[] counts = IntStream.range(0, reply.getColumnsCount())
                .filter(i -> WORK_LEFT.contains(reply.getColumns(i).getName()))
                .toArray();
        return counts.length > 0 && reply.getRowsList().stream()
                .allMatch(row -> IntStream.of(counts).allMatch(i -> row.getCells(i).getInteger() == 0));
    }
}
