package dev.lakeside.flink.client;

import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.stub.BlockingClientCall;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The replies to a request that changes nothing. After a broken connection they begin again from the first. */
public final class ReplyStream<Q, R> implements AutoCloseable {
    /** How soon {@link #poll} gives its thread back. */
    private static final Duration POLL = Duration.ofMillis(200);

    private final Settings settings;
    private final MethodDescriptor<Q, R> method;
    private final Q request;
    private final Runnable onStart;
    private final Attempts attempts;
    private Connection connection;
    private BlockingClientCall<Q, R> call;
    private Duration waited = Duration.ZERO;
    private boolean ended;

    /** {@code onStart} runs each time before the first reply. */
    public ReplyStream(Settings settings, MethodDescriptor<Q, R> method, Q request, Runnable onStart) {
        this.settings = settings;
        this.method = method;
        this.request = request;
        this.onStart = onStart;
        this.attempts = new Attempts(settings, null);
    }

    /** The next reply, or null if there is none yet or the stream has {@link #ended}. */
    public R poll() {
        try {
            try {
                return read();
            } catch (StatusException failure) {
                boolean sent = connection.sent();
                close();
                attempts.pauseOrGiveUp(failure, sent);
                return null;
            }
        } catch (InterruptedException interruption) {
            throw attempts.interrupted();
        }
    }

    public boolean ended() {
        return ended;
    }

    @Override
    public void close() {
        if (connection != null) {
            connection.close();
            connection = null;
        }
    }

    private R read() throws StatusException, InterruptedException {
        if (connection == null) {
            connection = new Connection(settings);
            call = connection.stream(method, request);
            onStart.run();
        }
        try {
            R reply = call.read(POLL.toMillis(), TimeUnit.MILLISECONDS);
            ended = reply == null;
            waited = Duration.ZERO;
            return reply;
        } catch (TimeoutException nothingYet) {
            waited = waited.plus(POLL);
            if (waited.compareTo(settings.timeout) >= 0) {
                throw Status.DEADLINE_EXCEEDED.asException();
            }
            return null;
        }
    }
}
