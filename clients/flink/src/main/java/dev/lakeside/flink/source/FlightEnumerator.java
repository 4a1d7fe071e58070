package dev.lakeside.flink.source;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.util.FlinkRuntimeException;

/** Plans the query once, and gives a split to each reader that asks. A restored job keeps the plan it began with. */
final class FlightEnumerator implements SplitEnumerator<FlightSplit, Optional<List<FlightSplit>>> {
    private final SplitEnumeratorContext<FlightSplit> context;
    private final Callable<List<FlightSplit>> planner;
    private final Deque<FlightSplit> unassigned;
    private final Set<Integer> waiting = new LinkedHashSet<>();
    private boolean planned;

    FlightEnumerator(SplitEnumeratorContext<FlightSplit> context, Callable<List<FlightSplit>> planner,
            Optional<List<FlightSplit>> checkpoint) {
        this.context = context;
        this.planner = planner;
        this.unassigned = new ArrayDeque<>(checkpoint.orElse(List.of()));
        this.planned = checkpoint.isPresent();
    }

    @Override
    public void start() {
        if (!planned) {
            context.callAsync(planner, this::onPlanned);
        }
    }

    @Override
    public void handleSplitRequest(int reader, String host) {
        waiting.add(reader);
        serveWaiting();
    }

    @Override
    public void addSplitsBack(List<FlightSplit> splits, int reader) {
        // The failed reader's successor asks for itself.
        waiting.remove(reader);
        unassigned.addAll(splits);
    }

    @Override
    public void addReader(int reader) {
        // Readers ask for their splits.
    }

    @Override
    public Optional<List<FlightSplit>> snapshotState(long checkpointId) {
        return planned ? Optional.of(List.copyOf(unassigned)) : Optional.empty();
    }

    @Override
    public void close() {
        // Flink interrupts a plan that is under way.
    }

    private void onPlanned(List<FlightSplit> splits, Throwable failure) {
        if (failure != null) {
            throw new FlinkRuntimeException(failure.getMessage(), failure);
        }
        unassigned.addAll(splits);
        planned = true;
        serveWaiting();
    }

    private void serveWaiting() {
        if (!planned) {
            return;
        }
        waiting.retainAll(context.registeredReaders().keySet());
        for (int reader : waiting) {
            if (unassigned.isEmpty()) {
                context.signalNoMoreSplits(reader);
            } else {
                context.assignSplit(unassigned.remove(), reader);
            }
        }
        waiting.clear();
    }
}
