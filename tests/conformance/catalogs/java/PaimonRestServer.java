import com.google.gson.JsonObject;
import java.net.URI;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import okhttp3.mockwebserver.Dispatcher;
import okhttp3.mockwebserver.MockResponse;
import okhttp3.mockwebserver.RecordedRequest;
import org.apache.paimon.rest.RESTCatalogServer;
import org.apache.paimon.rest.auth.AuthProvider;
import org.apache.paimon.rest.auth.BearTokenAuthProvider;
import org.apache.paimon.rest.auth.DLFDefaultSigner;
import org.apache.paimon.rest.auth.DLFOpenApiSigner;
import org.apache.paimon.rest.auth.DLFRequestSigner;
import org.apache.paimon.rest.auth.DLFToken;
import org.apache.paimon.rest.auth.RESTAuthParameter;
import org.apache.paimon.rest.responses.ConfigResponse;

/** The server of Paimon's own tests. It takes a bearer token, or a signature that Paimon's DLF signers would give. */
public final class PaimonRestServer implements AuthProvider {
    private final JsonObject settings;

    private PaimonRestServer(JsonObject settings) {
        this.settings = settings;
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(request -> {
            String warehouse = request.get("warehouse").getAsString();
            ConfigResponse config = new ConfigResponse(Map.of("prefix", "tenant", "warehouse", warehouse), Map.of());
            RESTCatalogServer server = new RESTCatalogServer(
                    request.get("folder").getAsString(), new PaimonRestServer(request), config, warehouse) {
                @Override
                public Dispatcher initDispatcher(AuthProvider provider) {
                    return oneAtATime(super.initDispatcher(provider));
                }
            };
            server.start();
            return URI.create(server.getUrl()).getPort();
        });
    }

    /** The server keeps its state in collections that are not safe for several threads. */
    private static Dispatcher oneAtATime(Dispatcher dispatcher) {
        return new Dispatcher() {
            @Override
            public synchronized MockResponse dispatch(RecordedRequest request) throws InterruptedException {
                return dispatcher.dispatch(request);
            }
        };
    }

    @Override
    public Map<String, String> mergeAuthHeader(Map<String, String> sent, RESTAuthParameter request) {
        String scheme = sent.getOrDefault("authorization", "").split(" ")[0];
        if (!scheme.equals("acs") && !scheme.startsWith("DLF4")) {
            return new BearTokenAuthProvider(setting("token")).mergeAuthHeader(sent, request);
        }
        DLFRequestSigner signer = scheme.equals("acs") ? new DLFOpenApiSigner() : new DLFDefaultSigner("cn-test");
        DLFToken key = new DLFToken(setting("key_id"), setting("key_secret"), setting("token"), null);
        Map<String, String> headers = new HashMap<>(
                signer.signHeaders(request.data(), Instant.now(), key.getSecurityToken(), sent.get("host")));
        // Only the time and the nonce are the client's to choose.
        headers.replaceAll((name, own) -> name.matches("(?i).*(date|nonce)") ? sent.get(name.toLowerCase()) : own);
        try {
            return Map.of("Authorization", signer.authorization(request, key, sent.get("host"), headers));
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    private String setting(String name) {
        return settings.get(name).getAsString();
    }
}
