package dev.lakeside.flink.source;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiConsumer;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.junit.jupiter.api.Test;

class FlightEnumeratorTest {
    private static final List<FlightSplit> PLAN = List.of(split(0), split(1));

    private final List<String> events = new ArrayList<>();
    private BiConsumer<List<FlightSplit>, Throwable> planning;

    @Test
    void readersThatAskEarlyWaitForThePlan() {
        FlightEnumerator enumerator = start(Optional.empty());
        List.of(0, 1, 2).forEach(reader -> enumerator.handleSplitRequest(reader, null));
        assertEquals(List.of("plan"), events);
        planning.accept(PLAN, null);
        assertEquals(List.of("plan", "0: endpoint 0 from row 0", "1: endpoint 1 from row 0", "2: end"), events);
    }

    @Test
    void aRestoredEnumeratorPlansOnlyIfItHadNotBefore() throws IOException {
        FlightEnumerator first = restore(start(Optional.empty()));
        planning.accept(PLAN, null);
        first.handleSplitRequest(0, null);
        FlightEnumerator second = restore(first);
        second.handleSplitRequest(0, null);
        restore(second).handleSplitRequest(0, null);
        assertEquals(List.of("plan", "plan", "0: endpoint 0 from row 0", "0: endpoint 1 from row 0", "0: end"), events);
    }

    @Test
    void theSplitsOfAFailedReaderAreGivenOutAgain() {
        FlightEnumerator enumerator = start(Optional.of(List.of()));
        enumerator.addSplitsBack(List.of(split(1)), 2);
        enumerator.handleSplitRequest(2, null);
        assertEquals(List.of("2: endpoint 1 from row 0"), events);
    }

    private FlightEnumerator restore(FlightEnumerator from) throws IOException {
        return start(Serializers.UNASSIGNED.deserialize(1, Serializers.UNASSIGNED.serialize(from.snapshotState(1))));
    }

    @SuppressWarnings("unchecked")
    private FlightEnumerator start(Optional<List<FlightSplit>> checkpoint) {
        Class<?>[] type = {SplitEnumeratorContext.class};
        Object context = Proxy.newProxyInstance(getClass().getClassLoader(), type, (proxy, method, arguments) -> {
            if (method.getName().equals("registeredReaders")) {
                return Map.of(0, "", 1, "", 2, "");
            } else if (method.getName().equals("callAsync")) {
                planning = (BiConsumer<List<FlightSplit>, Throwable>) arguments[1];
                events.add("plan");
            } else if (method.getName().equals("assignSplit")) {
                events.add(arguments[1] + ": " + arguments[0]);
            } else {
                events.add(arguments[0] + ": end");
            }
            return null;
        });
        FlightEnumerator enumerator =
                new FlightEnumerator((SplitEnumeratorContext<FlightSplit>) context, () -> PLAN, checkpoint);
        enumerator.start();
        return enumerator;
    }

    private static FlightSplit split(int index) {
        return new FlightSplit(index, ByteString.copyFromUtf8("ticket " + index), 0);
    }
}
