package dev.lakeside.flink.source;

import dev.lakeside.flink.client.ReplyStream;
import dev.lakeside.flink.client.Settings;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import org.apache.arrow.flight.impl.Flight.FlightData;
import org.apache.arrow.flight.impl.Flight.Ticket;
import org.apache.arrow.flight.impl.FlightServiceGrpc;
import org.apache.flink.connector.base.source.reader.RecordsBySplits;
import org.apache.flink.connector.base.source.reader.RecordsWithSplitIds;
import org.apache.flink.connector.base.source.reader.splitreader.SplitReader;
import org.apache.flink.connector.base.source.reader.splitreader.SplitsChange;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;

/** Fetches one batch at a time. A stream always starts at its first row, so rows handed over before are skipped. */
final class FlightSplitReader implements SplitReader<RowData, FlightSplit> {
    private final Settings settings;
    private final BatchDecoder decoder;
    private final Queue<FlightSplit> splits = new ArrayDeque<>();
    private ReplyStream<Ticket, FlightData> stream;
    private long received;
    private long handedOver;

    FlightSplitReader(Settings settings, RowType row) {
        this.settings = settings;
        this.decoder = new BatchDecoder(row);
    }

    @Override
    public RecordsWithSplitIds<RowData> fetch() throws IOException {
        RecordsBySplits.Builder<RowData> records = new RecordsBySplits.Builder<>();
        FlightSplit split = splits.peek();
        if (split == null) {
            return records.build();
        }
        if (stream == null) {
            handedOver = split.rowsEmitted;
            Ticket ticket = Ticket.newBuilder().setTicket(split.ticket).build();
            stream = new ReplyStream<>(settings, FlightServiceGrpc.getDoGetMethod(), ticket, () -> received = 0);
        }
        FlightData message = stream.poll();
        if (message != null) {
            List<RowData> rows = decoder.decode(message);
            int seen = (int) Math.min(rows.size(), handedOver - received);
            records.addAll(split, rows.subList(seen, rows.size()));
            received += rows.size();
            handedOver = Math.max(handedOver, received);
        } else if (stream.ended()) {
            if (received < handedOver) {
                throw new IOException("The sidecar now has " + received + " rows for endpoint " + split.index
                        + ", but " + handedOver + " were read before. Run the query again.");
            }
            stream.close();
            stream = null;
            records.addFinishedSplit(splits.remove().splitId());
        }
        return records.build();
    }

    @Override
    public void handleSplitsChanges(SplitsChange<FlightSplit> change) {
        splits.addAll(change.splits());
    }

    @Override
    public void wakeUp() {
        // Polling the stream returns by itself.
    }

    @Override
    public void close() {
        if (stream != null) {
            stream.close();
        }
        decoder.close();
    }
}
