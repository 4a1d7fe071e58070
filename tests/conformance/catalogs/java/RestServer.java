import com.google.gson.JsonObject;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;

/** Iceberg's own REST server over its JdbcCatalog, behind the checks that a production server would add. */
public final class RestServer extends RESTCatalogServlet {
    private static final Map<Integer, RestServer> BY_PORT = new HashMap<>();
    private static final String PREFIX = "/v1/tenants/one";

    private final Set<String> tokens = ConcurrentHashMap.newKeySet();
    private final Queue<JsonObject> refusals = new ConcurrentLinkedQueue<>();
    private final List<String> log = new CopyOnWriteArrayList<>();
    private volatile int tokenSeconds = 3600;
    private volatile String config;

    private RestServer(JdbcCatalog catalog) {
        super(new RESTCatalogAdapter(catalog));
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(request -> request.has("port") ? BY_PORT.get(request.get("port").getAsInt()).answer(request)
                : start(request));
    }

    private static int start(JsonObject request) throws Exception {
        Map<String, String> properties = new HashMap<>();
        request.getAsJsonObject("properties").asMap().forEach((key, value) -> properties.put(key, value.getAsString()));
        JdbcCatalog catalog = new JdbcCatalog();
        catalog.setConf(new Configuration());
        catalog.initialize(request.get("name").getAsString(), properties);

        RestServer servlet = new RestServer(catalog);
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletHolder(servlet), "/*");
        context.getServletHandler().setDecodeAmbiguousURIs(true);
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        ServerConnector connector = (ServerConnector) server.getConnectors()[0];
        connector.getConnectionFactory(HttpConnectionFactory.class).getHttpConfiguration()
                .setUriCompliance(UriCompliance.UNSAFE);
        server.setHandler(context);
        server.start();
        BY_PORT.put(connector.getLocalPort(), servlet);
        return connector.getLocalPort();
    }

    private Object answer(JsonObject request) {
        switch (request.get("op").getAsString()) {
            case "accept_only" -> {
                tokens.clear();
                tokens.add(request.get("token").getAsString());
                tokenSeconds = request.get("seconds").getAsInt();
            }
            case "configure" -> {
                JsonObject overrides = request.getAsJsonObject("overrides");
                overrides.addProperty("prefix", "tenants/one");
                overrides.addProperty("namespace-separator", "%2E");
                String endpoints = request.getAsJsonArray("endpoints").isEmpty() ? ""
                        : ", \"endpoints\": " + request.get("endpoints");
                config = "{\"defaults\": {\"prefix\": \"wrong\"}, \"overrides\": " + overrides + endpoints + "}";
            }
            case "refuse_next" -> refusals.add(request);
            case "take_log" -> {
                List<String> taken = List.copyOf(log);
                log.clear();
                return taken;
            }
            default -> throw new IllegalArgumentException("unknown request " + request);
        }
        return null;
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        String path = request.getRequestURI();
        String bearer = String.valueOf(request.getHeader("Authorization")).replace("Bearer ", "");
        JsonObject refusal = refusals.peek();
        log.add(request.getMethod() + " " + path);
        if (path.equals("/v1/oauth/tokens")) {
            issueToken(request, response);
        } else if (!tokens.contains(bearer)) {
            fail(response, 401, "unknown token " + bearer);
        } else if (refusal != null && refusal.get("method").getAsString().equals(request.getMethod())) {
            refusals.remove();
            refusal.getAsJsonObject("headers").asMap().forEach((key, to) -> response.setHeader(key, to.getAsString()));
            fail(response, refusal.get("status").getAsInt(), "injected for " + bearer);
        } else if (path.equals("/v1/config") && "lake one".equals(request.getParameter("warehouse"))) {
            response.getWriter().print(config);
        } else if (path.contains(PREFIX)) {
            super.service(withSmallPages(request), response);
        } else {
            fail(response, 404, "no such warehouse or route");
        }
    }

    private void issueToken(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String secret = request.getParameter("client_secret");
        if ("client_credentials".equals(request.getParameter("grant_type"))
                && "lakeside".equals(request.getParameter("client_id")) && "open:sesame&+".equals(secret)) {
            String token = "issued-" + UUID.randomUUID();
            tokens.add(token);
            response.getWriter().printf("{\"access_token\": \"%s\", \"expires_in\": %d}", token, tokenSeconds);
        } else {
            response.setStatus(400);
            response.getWriter().printf("{\"error\": \"invalid_client\", \"error_description\": \"not %s\"}", secret);
        }
    }

    private static void fail(HttpServletResponse response, int status, String message) throws IOException {
        response.setStatus(status);
        response.getWriter().printf("{\"error\": {\"message\": \"%s\", \"type\": \"Test\", \"code\": %d}}",
                message, status);
    }

    /** Iceberg's servlet knows no prefix, and no path before /v1. */
    private static HttpServletRequest withSmallPages(HttpServletRequest request) {
        return new HttpServletRequestWrapper(request) {
            @Override
            public String getRequestURI() {
                return super.getRequestURI().replaceFirst(".*" + PREFIX, "/v1");
            }

            @Override
            public Map<String, String[]> getParameterMap() {
                Map<String, String[]> parameters = new HashMap<>(super.getParameterMap());
                parameters.replace("pageSize", new String[] {"2"});
                return parameters;
            }
        };
    }
}
