package dev.lakeside.flink.source;

import com.google.protobuf.ByteString;
import org.apache.flink.api.connector.source.SourceSplit;

/** One Flight endpoint. Its ticket gives the same rows in the same order each time, so a count marks the position. */
final class FlightSplit implements SourceSplit {
    final int index;
    final ByteString ticket;
    final long rowsEmitted;

    FlightSplit(int index, ByteString ticket, long rowsEmitted) {
        this.index = index;
        this.ticket = ticket;
        this.rowsEmitted = rowsEmitted;
    }

    @Override
    public String splitId() {
        return Integer.toString(index);
    }

    @Override
    public String toString() {
        return "endpoint " + index + " from row " + rowsEmitted;
    }
}
