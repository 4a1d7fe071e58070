package dev.lakeside.flink.source;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.util.function.BiConsumerWithException;
import org.apache.flink.util.function.FunctionWithException;

/** The source's state as bytes. */
final class Serializers {
    static final SimpleVersionedSerializer<FlightSplit> SPLIT = of(Serializers::write, Serializers::readSplit);
    static final SimpleVersionedSerializer<Optional<List<FlightSplit>>> UNASSIGNED =
            of(Serializers::writeAll, Serializers::readAll);

    private static final int VERSION = 1;
    private static final int NOT_PLANNED = -1;

    private Serializers() {
    }

    private static void write(FlightSplit split, DataOutputSerializer out) throws IOException {
        out.writeInt(split.index);
        out.writeLong(split.rowsEmitted);
        out.writeInt(split.ticket.size());
        out.write(split.ticket.toByteArray());
    }

    private static FlightSplit readSplit(DataInputDeserializer in) throws IOException {
        int index = in.readInt();
        long rowsEmitted = in.readLong();
        byte[] ticket = new byte[in.readInt()];
        in.readFully(ticket);
        return new FlightSplit(index, ByteString.copyFrom(ticket), rowsEmitted);
    }

    private static void writeAll(Optional<List<FlightSplit>> splits, DataOutputSerializer out) throws IOException {
        out.writeInt(splits.map(List::size).orElse(NOT_PLANNED));
        for (FlightSplit split : splits.orElse(List.of())) {
            write(split, out);
        }
    }

    private static Optional<List<FlightSplit>> readAll(DataInputDeserializer in) throws IOException {
        int count = in.readInt();
        List<FlightSplit> splits = new ArrayList<>();
        while (splits.size() < count) {
            splits.add(readSplit(in));
        }
        return count == NOT_PLANNED ? Optional.empty() : Optional.of(splits);
    }

    private static <T> SimpleVersionedSerializer<T> of(
            BiConsumerWithException<T, DataOutputSerializer, IOException> writer,
            FunctionWithException<DataInputDeserializer, T, IOException> reader) {
        return new SimpleVersionedSerializer<>() {
            @Override
            public int getVersion() {
                return VERSION;
            }

            @Override
            public byte[] serialize(T value) throws IOException {
                DataOutputSerializer out = new DataOutputSerializer(Byte.MAX_VALUE);
                writer.accept(value, out);
                return out.getCopyOfBuffer();
            }

            @Override
            public T deserialize(int version, byte[] bytes) throws IOException {
                if (version != VERSION) {
                    throw new IOException("This state has version " + version + ", from another Lakeside plug-in.");
                }
                return reader.apply(new DataInputDeserializer(bytes));
            }
        };
    }
}
