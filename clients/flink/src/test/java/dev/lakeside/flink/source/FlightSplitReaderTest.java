package dev.lakeside.flink.source;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import dev.lakeside.flink.FakeSidecar;
import dev.lakeside.flink.client.Settings;
import dev.lakeside.flink.client.SidecarException;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.arrow.flight.impl.Flight.FlightData;
import org.apache.arrow.flight.impl.Flight.Ticket;
import org.apache.arrow.flight.impl.FlightServiceGrpc;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.flink.connector.base.source.reader.RecordsWithSplitIds;
import org.apache.flink.connector.base.source.reader.splitreader.SplitsAddition;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class FlightSplitReaderTest {
    private static final int ROWS = 100;
    private static final Schema SCHEMA = new Schema(List.of(Field.notNullable("n", new ArrowType.Int(64, true))));

    @Test
    void eachRowComesOnceFromAnyPositionHoweverTheStreamIsCutAndBatched() throws IOException {
        for (int seed = 0; seed < 8; seed++) {
            Random random = new Random(seed);
            int from = seed == 0 ? ROWS : random.nextInt(ROWS);
            try (FakeSidecar sidecar = counting(random, seed % 3)) {
                assertEquals(LongStream.range(from, ROWS).boxed().collect(Collectors.toList()),
                        read(sidecar.settings(), from, "n", DataTypes.BIGINT()), "seed " + seed);
            }
        }
    }

    @Test
    void aStreamThatIsShorterThanBeforeFails() throws IOException {
        try (FakeSidecar sidecar = counting(new Random(0), 0)) {
            assertThrows(IOException.class, () -> read(sidecar.settings(), ROWS + 1, "n", DataTypes.BIGINT()));
        }
    }

    @Test
    void aStreamThatKeepsBreakingFails() throws IOException {
        try (FakeSidecar sidecar = counting(new Random(0), 2)) {
            Settings settings = sidecar.settings("retries", "1");
            assertThrows(SidecarException.class, () -> read(settings, 0, "n", DataTypes.BIGINT()));
        }
    }

    @Test
    void aWronglyDeclaredColumnIsNamed() throws IOException {
        try (FakeSidecar sidecar = counting(new Random(0), 0)) {
            Settings settings = sidecar.settings();
            assertEquals("Declare the column `n` as BIGINT, not INT.",
                    assertThrows(ValidationException.class, () -> read(settings, 0, "n", DataTypes.INT()))
                            .getMessage());
            assertTrue(assertThrows(ValidationException.class, () -> read(settings, 0, "m", DataTypes.BIGINT()))
                    .getMessage().contains("no column `m`, only: ROW<`n` BIGINT>"));
        }
    }

    private static List<Long> read(Settings settings, long from, String column, DataType type) throws IOException {
        RowType row = (RowType) DataTypes.ROW(DataTypes.FIELD(column, type)).getLogicalType();
        byte[] saved = Serializers.SPLIT.serialize(new FlightSplit(0, ByteString.copyFromUtf8("ticket"), from));
        List<Long> values = new ArrayList<>();
        try (FlightSplitReader reader = new FlightSplitReader(settings, row)) {
            reader.handleSplitsChanges(new SplitsAddition<>(List.of(Serializers.SPLIT.deserialize(1, saved))));
            RecordsWithSplitIds<RowData> records;
            do {
                records = reader.fetch();
                while (records.nextSplit() != null) {
                    for (RowData next; (next = records.nextRecordFromSplit()) != null; ) {
                        values.add(next.getLong(0));
                    }
                }
            } while (records.finishedSplits().isEmpty());
        }
        return values;
    }

    /** Streams 0, 1, 2 and so on in batches of random size. The first streams break at a random row. */
    private static FakeSidecar counting(Random random, int breaks) throws IOException {
        AtomicInteger left = new AtomicInteger(breaks);
        return new FakeSidecar(new FlightServiceGrpc.FlightServiceImplBase() {
            @Override
            public void doGet(Ticket ticket, StreamObserver<FlightData> stream) {
                int end = left.getAndDecrement() > 0 ? random.nextInt(ROWS) : ROWS;
                stream.onNext(Batches.schema(SCHEMA));
                for (int next = 0; next < end; ) {
                    int count = Math.min(end - next, random.nextInt(20));
                    stream.onNext(numbers(next, count));
                    next += count;
                }
                if (end < ROWS) {
                    stream.onError(Status.UNAVAILABLE.asException());
                } else {
                    stream.onCompleted();
                }
            }
        });
    }

    private static FlightData numbers(int first, int count) {
        try (RootAllocator allocator = new RootAllocator();
                VectorSchemaRoot vectors = VectorSchemaRoot.create(SCHEMA, allocator)) {
            for (int i = 0; i < count; i++) {
                ((BigIntVector) vectors.getVector(0)).setSafe(i, first + i);
            }
            vectors.setRowCount(count);
            return Batches.batch(vectors);
        }
    }
}
