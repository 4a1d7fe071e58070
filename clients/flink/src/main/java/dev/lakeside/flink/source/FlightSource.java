package dev.lakeside.flink.source;

import java.util.List;
import java.util.Optional;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;

/** Reads a query's endpoints in parallel. Its checkpoint is the unassigned splits, or empty before they are planned. */
final class FlightSource implements Source<RowData, FlightSplit, Optional<List<FlightSplit>>> {
    private static final long serialVersionUID = 1L;

    private final FlightQuery query;
    private final RowType row;

    FlightSource(FlightQuery query, RowType row) {
        this.query = query;
        this.row = row;
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.BOUNDED;
    }

    @Override
    public SourceReader<RowData, FlightSplit> createReader(SourceReaderContext context) {
        BatchDecoder.requireMemoryAccess();
        return new FlightReader(query.settings, row, context);
    }

    @Override
    public SplitEnumerator<FlightSplit, Optional<List<FlightSplit>>> createEnumerator(
            SplitEnumeratorContext<FlightSplit> context) {
        return restoreEnumerator(context, Optional.empty());
    }

    @Override
    public SplitEnumerator<FlightSplit, Optional<List<FlightSplit>>> restoreEnumerator(
            SplitEnumeratorContext<FlightSplit> context, Optional<List<FlightSplit>> checkpoint) {
        return new FlightEnumerator(context, query::plan, checkpoint);
    }

    @Override
    public SimpleVersionedSerializer<FlightSplit> getSplitSerializer() {
        return Serializers.SPLIT;
    }

    @Override
    public SimpleVersionedSerializer<Optional<List<FlightSplit>>> getEnumeratorCheckpointSerializer() {
        return Serializers.UNASSIGNED;
    }
}
