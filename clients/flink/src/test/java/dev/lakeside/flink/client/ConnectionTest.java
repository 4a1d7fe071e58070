package dev.lakeside.flink.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.Any;
import com.google.rpc.ErrorInfo;
import dev.lakeside.flink.FakeSidecar;
import dev.lakeside.v1.CallReply;
import dev.lakeside.v1.CallRequest;
import dev.lakeside.v1.LakesideGrpc;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;
import java.util.logging.StreamHandler;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(120)
class ConnectionTest {
    private static final Consumer<StreamObserver<CallReply>> SUCCEED = reply -> {
        reply.onNext(CallReply.getDefaultInstance());
        reply.onCompleted();
    };

    @Test
    void aLongMessageArrivesWholeAndIsNotRetried() throws IOException {
        String message = "täg \"100%\" is missing.\n".repeat(2000) + "Create it.";
        com.google.rpc.Status status = com.google.rpc.Status.newBuilder()
                .setCode(Status.Code.NOT_FOUND.value())
                .setMessage(message)
                .addDetails(Any.pack(ErrorInfo.newBuilder().setReason("TAG_NOT_FOUND").build()))
                .build();
        try (FakeSidecar sidecar = answering(reply -> reply.onError(StatusProto.toStatusException(status)))) {
            SidecarException failure = assertThrows(SidecarException.class, () -> call(sidecar.settings()));
            assertEquals(message + " [NOT_FOUND TAG_NOT_FOUND, Lakeside sidecar at " + sidecar.settings() + "]",
                    failure.getMessage());
            assertNull(failure.getCause());
            assertEquals(1, sidecar.authorizations.size());
        }
    }

    @Test
    void retriesEndAndTheErrorSaysHowToRepeatTheCallSafely() throws IOException {
        try (FakeSidecar sidecar = answering(reply -> reply.onError(Status.UNAVAILABLE.asException()))) {
            assertFails(sidecar.settings("retries", "2"), "may or may not have taken effect", "request_id => 'id-1'");
            assertEquals(3, sidecar.authorizations.size());
        }
    }

    @Test
    void aCallThatIsNeverAnsweredEndsAtItsDeadline() throws IOException {
        try (FakeSidecar sidecar = answering(reply -> { })) {
            assertFails(sidecar.settings("timeout", "3 s"), "within 3000 ms", "lakeside.timeout", "may or may not");
            assertEquals(1, sidecar.authorizations.size());
        }
    }

    @Test
    void aClosedPortIsReportedWithItsAddressAndNoDoubt() throws IOException {
        int port;
        try (ServerSocket socket = listen()) {
            port = socket.getLocalPort();
        }
        String message = assertFails(FakeSidecar.settingsFor(port, "retries", "1"),
                "Cannot reach the Lakeside sidecar at http://127.0.0.1:" + port, "refused");
        assertFalse(message.contains("may or may not"), message);
    }

    @Test
    void aPortThatStaysSilentEndsAtTheConnectTimeout() throws IOException {
        try (ServerSocket socket = listen()) {
            assertFails(FakeSidecar.settingsFor(socket.getLocalPort(), "connect-timeout", "300 ms"),
                    "Cannot reach", ":" + socket.getLocalPort(), "lakeside.connect-timeout");
        }
    }

    @Test
    void aTokenFileIsReadForEachRequest(@TempDir Path folder) throws IOException {
        Path file = folder.resolve("token");
        try (FakeSidecar sidecar = answering(SUCCEED)) {
            Settings settings = sidecar.settings("token-file", file.toString());
            assertFails(settings, "lakeside.token-file", file.toString());
            for (String token : List.of("first", "second")) {
                Files.writeString(file, token + "\n");
                call(settings);
            }
            assertEquals(List.of("Bearer first", "Bearer second"), sidecar.authorizations);
        }
    }

    @Test
    void theTokenStaysOutOfTheMostVerboseLog() throws IOException {
        ByteArrayOutputStream log = new ByteArrayOutputStream();
        StreamHandler handler = new StreamHandler(log, new SimpleFormatter());
        handler.setLevel(Level.ALL);
        // The fake's own side of the connection logs what it receives.
        handler.setFilter(entry -> !entry.getLoggerName().endsWith("NettyServerHandler"));
        Logger root = Logger.getLogger("");
        root.addHandler(handler);
        root.setLevel(Level.ALL);
        try (FakeSidecar sidecar = answering(SUCCEED)) {
            call(sidecar.settings("token", "hunter2"));
            assertEquals(List.of("Bearer hunter2"), sidecar.authorizations);
        } finally {
            root.setLevel(Level.INFO);
            root.removeHandler(handler);
        }
        handler.flush();
        assertTrue(log.toString().contains("READY"), "the channel's own log was captured");
        assertFalse(log.toString().contains("hunter2"));
    }

    private static String assertFails(Settings settings, String... parts) {
        String message = assertThrows(SidecarException.class, () -> call(settings)).getMessage();
        for (String part : parts) {
            assertTrue(message.contains(part), message);
        }
        return message;
    }

    private static void call(Settings settings) {
        new Sidecar(settings).change(LakesideGrpc.getCallMethod(), CallRequest.getDefaultInstance(), "id-1");
    }

    private static ServerSocket listen() throws IOException {
        return new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
    }

    private static FakeSidecar answering(Consumer<StreamObserver<CallReply>> answer) throws IOException {
        return new FakeSidecar(new LakesideGrpc.LakesideImplBase() {
            @Override
            public void call(CallRequest request, StreamObserver<CallReply> reply) {
                answer.accept(reply);
            }
        });
    }
}
