package dev.lakeside.flink.client;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ChannelCredentials;
import io.grpc.ClientInterceptors;
import io.grpc.ClientStreamTracer;
import io.grpc.ConnectivityState;
import io.grpc.Deadline;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.stub.BlockingClientCall;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import io.netty.util.internal.logging.InternalLoggerFactory;
import io.netty.util.internal.logging.JdkLoggerFactory;
import java.io.File;
import java.io.IOException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.logging.Logger;

/** The channel of one attempt at one request. Requests are rare and long, so none is kept between them. */
final class Connection implements AutoCloseable {
    private static final Metadata.Key<String> AUTHORIZATION =
            Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
    /** The zone of a listing, which has no request to carry one. */
    private static final Metadata.Key<String> TIME_ZONE =
            Metadata.Key.of("lakeside-time-zone", Metadata.ASCII_STRING_MARSHALLER);
    /** Error messages travel in headers, and gRPC's own limit would lose the long ones. */
    private static final int MAX_HEADER_BYTES = 4 << 20;
    private static final int KEEP_ALIVE_SECONDS = 30;
    /** Held here because the JDK forgets the level of a logger that nothing refers to. */
    private static final Logger FRAME_LOG =
            Logger.getLogger(NettyChannelBuilder.class.getPackageName() + ".NettyClientHandler");

    static {
        // At debug level Netty logs every header, the token too. Shading makes this Netty ours alone.
        InternalLoggerFactory.setDefaultFactory(JdkLoggerFactory.INSTANCE);
        FRAME_LOG.setLevel(Level.INFO);
    }

    private final Settings settings;
    private final ManagedChannel transport;
    private final Channel channel;
    private volatile boolean sent;

    Connection(Settings settings) {
        this.settings = settings;
        Metadata headers = new Metadata();
        headers.put(TIME_ZONE, Settings.timeZone());
        settings.token().ifPresent(token -> headers.put(AUTHORIZATION, "Bearer " + token));
        transport = transport(settings);
        channel = ClientInterceptors.intercept(transport, MetadataUtils.newAttachHeadersInterceptor(headers));
    }

    <Q, R> R unary(MethodDescriptor<Q, R> method, Q request, Deadline deadline)
            throws StatusException, InterruptedException {
        awaitOutcomeOfConnecting();
        return ClientCalls.blockingV2UnaryCall(channel, method, options().withDeadline(deadline), request);
    }

    /** A stream has no deadline: its pace is the job's, which may push back for any length of time. */
    <Q, R> BlockingClientCall<Q, R> stream(MethodDescriptor<Q, R> method, Q request)
            throws StatusException, InterruptedException {
        awaitOutcomeOfConnecting();
        return ClientCalls.blockingV2ServerStreamingCall(channel, method, options(), request);
    }

    /** Whether the request left this process, so that the sidecar may have acted on it. */
    boolean sent() {
        return sent;
    }

    @Override
    public void close() {
        transport.shutdownNow();
    }

    /** A refusal is left for the request to report, since only that carries its cause. */
    private void awaitOutcomeOfConnecting() throws StatusException, InterruptedException {
        Deadline patience = Deadline.after(settings.connectTimeout.toMillis(), TimeUnit.MILLISECONDS);
        ConnectivityState state = transport.getState(true);
        while (state == ConnectivityState.IDLE || state == ConnectivityState.CONNECTING) {
            CountDownLatch changed = new CountDownLatch(1);
            transport.notifyWhenStateChanged(state, changed::countDown);
            if (!changed.await(patience.timeRemaining(TimeUnit.MILLISECONDS), TimeUnit.MILLISECONDS)) {
                throw Status.DEADLINE_EXCEEDED
                        .withDescription("no answer within " + settings.connectTimeout.toMillis() + " ms ('"
                                + Settings.CONNECT_TIMEOUT.key() + "')")
                        .asException();
            }
            state = transport.getState(true);
        }
    }

    private CallOptions options() {
        return CallOptions.DEFAULT.withStreamTracerFactory(new ClientStreamTracer.Factory() {
            @Override
            public ClientStreamTracer newClientStreamTracer(ClientStreamTracer.StreamInfo info, Metadata headers) {
                return new ClientStreamTracer() {
                    @Override
                    public void outboundHeaders() {
                        sent = true;
                    }
                };
            }
        });
    }

    private static ManagedChannel transport(Settings settings) {
        try {
            return NettyChannelBuilder.forTarget("dns:///" + settings.hostAndPort(), credentials(settings))
                    .disableRetry()
                    .maxInboundMessageSize(Integer.MAX_VALUE)
                    .maxInboundMetadataSize(MAX_HEADER_BYTES)
                    .keepAliveTime(KEEP_ALIVE_SECONDS, TimeUnit.SECONDS)
                    .build();
        } catch (IOException | IllegalArgumentException failure) {
            throw new SidecarException("Cannot set up the connection to " + settings
                    + (settings.usesTls() ? " with the files in the 'lakeside.tls' options: " : ": ") + failure);
        }
    }

    private static ChannelCredentials credentials(Settings settings) throws IOException {
        if (!settings.usesTls()) {
            return InsecureChannelCredentials.create();
        }
        TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
        if (settings.caFile != null) {
            tls.trustManager(new File(settings.caFile));
        }
        if (settings.keyFile != null) {
            tls.keyManager(new File(settings.certificateFile), new File(settings.keyFile));
        }
        return tls.build();
    }
}
