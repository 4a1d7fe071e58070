package dev.lakeside.flink.client;

import io.grpc.Deadline;
import io.grpc.MethodDescriptor;
import io.grpc.StatusException;
import java.util.concurrent.TimeUnit;

/** Requests with one reply. A single deadline covers all attempts. */
public final class Sidecar {
    private final Settings settings;

    public Sidecar(Settings settings) {
        this.settings = settings;
    }

    /** Sends a request that changes nothing. */
    public <Q, R> R read(MethodDescriptor<Q, R> method, Q request) {
        return send(method, request, new Attempts(settings, null));
    }

    /** Sends a request that carries {@code requestId}. Every attempt sends the same bytes. */
    public <Q, R> R change(MethodDescriptor<Q, R> method, Q request, String requestId) {
        return send(method, request, new Attempts(settings, requestId));
    }

    private <Q, R> R send(MethodDescriptor<Q, R> method, Q request, Attempts attempts) {
        Deadline deadline = Deadline.after(settings.timeout.toMillis(), TimeUnit.MILLISECONDS);
        try {
            while (true) {
                Connection connection = new Connection(settings);
                try (connection) {
                    return connection.unary(method, request, deadline);
                } catch (StatusException failure) {
                    attempts.pauseOrGiveUp(failure, connection.sent());
                }
            }
        } catch (InterruptedException interruption) {
            throw attempts.interrupted();
        }
    }
}
