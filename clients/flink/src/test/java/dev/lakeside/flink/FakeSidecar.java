package dev.lakeside.flink;

import dev.lakeside.flink.client.Settings;
import io.grpc.BindableService;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.netty.NettyServerBuilder;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;

/** A gRPC server on loopback, for the faults that a real sidecar cannot be made to show. */
public final class FakeSidecar implements AutoCloseable {
    public final List<String> authorizations = new CopyOnWriteArrayList<>();
    private final Server server;

    public FakeSidecar(BindableService service) throws IOException {
        server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                .addService(service)
                .intercept(new ServerInterceptor() {
                    @Override
                    public <Q, R> ServerCall.Listener<Q> interceptCall(
                            ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
                        authorizations.add(
                                headers.get(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER)));
                        return next.startCall(call, headers);
                    }
                })
                .build()
                .start();
    }

    public Settings settings(String... more) {
        return settingsFor(server.getPort(), more);
    }

    /** {@code more} alternates between option names, without their prefix, and values. */
    public static Settings settingsFor(int port, String... more) {
        Map<String, String> options = new HashMap<>(Map.of("lakeside.endpoint", "http://127.0.0.1:" + port));
        options.put("lakeside.connect-timeout", "1 min");
        for (int i = 0; i < more.length; i += 2) {
            options.put(Settings.PREFIX + more[i], more[i + 1]);
        }
        return new Settings(options);
    }

    @Override
    public void close() {
        server.shutdownNow();
    }
}
