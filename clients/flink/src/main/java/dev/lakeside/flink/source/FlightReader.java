package dev.lakeside.flink.source;

import dev.lakeside.flink.client.Settings;
import java.util.Map;
import org.apache.flink.api.connector.source.SourceOutput;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.connector.base.source.reader.SingleThreadMultiplexSourceReaderBase;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;

/** Emits the rows of one split after another, and counts them for the checkpoint. */
final class FlightReader
        extends SingleThreadMultiplexSourceReaderBase<RowData, RowData, FlightSplit, FlightReader.Progress> {
    FlightReader(Settings settings, RowType row, SourceReaderContext context) {
        super(() -> new FlightSplitReader(settings, row), FlightReader::emit, context.getConfiguration(), context);
    }

    @Override
    public void start() {
        if (getNumberOfCurrentlyAssignedSplits() == 0) {
            context.sendSplitRequest();
        }
    }

    @Override
    protected void onSplitFinished(Map<String, Progress> finished) {
        // Asking only when idle keeps one request open at a time.
        start();
    }

    @Override
    protected Progress initializedState(FlightSplit split) {
        return new Progress(split);
    }

    @Override
    protected FlightSplit toSplitType(String splitId, Progress progress) {
        return new FlightSplit(progress.split.index, progress.split.ticket, progress.rowsEmitted);
    }

    private static void emit(RowData row, SourceOutput<RowData> output, Progress progress) {
        output.collect(row);
        progress.rowsEmitted++;
    }

    static final class Progress {
        private final FlightSplit split;
        private long rowsEmitted;

        private Progress(FlightSplit split) {
            this.split = split;
            this.rowsEmitted = split.rowsEmitted;
        }
    }
}
