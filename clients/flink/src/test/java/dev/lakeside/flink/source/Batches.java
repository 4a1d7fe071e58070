package dev.lakeside.flink.source;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import org.apache.arrow.flight.impl.Flight.FlightData;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.ipc.message.IpcOption;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Schema;

/** Arrow values as Flight sends them. */
final class Batches {
    private Batches() {
    }

    static FlightData schema(Schema schema) {
        return message(MessageSerializer.serializeMetadata(schema, IpcOption.DEFAULT), ByteString.EMPTY);
    }

    static FlightData batch(VectorSchemaRoot vectors) {
        ByteString.Output body = ByteString.newOutput();
        try (ArrowRecordBatch batch = new VectorUnloader(vectors).getRecordBatch()) {
            MessageSerializer.writeBatchBuffers(new WriteChannel(Channels.newChannel(body)), batch);
            return message(MessageSerializer.serializeMetadata(batch, IpcOption.DEFAULT), body.toByteString());
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static FlightData message(ByteBuffer header, ByteString body) {
        return FlightData.newBuilder().setDataHeader(ByteString.copyFrom(header)).setDataBody(body).build();
    }
}
