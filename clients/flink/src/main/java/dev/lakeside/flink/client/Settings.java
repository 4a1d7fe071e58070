package dev.lakeside.flink.client;

import dev.lakeside.v1.CallContext;
import java.io.IOException;
import java.io.Serializable;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.ValidationException;

/** How to reach a sidecar: the {@code lakeside.*} options of a catalog or a table. */
public final class Settings implements Serializable {
    public static final String PREFIX = "lakeside.";

    static final ConfigOption<String> ENDPOINT = text("endpoint");
    static final ConfigOption<String> CATALOG = text("catalog");
    // Flink hides the value of an option with "token" in its name wherever it prints options.
    static final ConfigOption<String> TOKEN = text("token");
    static final ConfigOption<String> TOKEN_FILE = text("token-file");
    static final ConfigOption<String> CA_FILE = text("tls.ca-file");
    static final ConfigOption<Duration> TIMEOUT = duration("timeout", Duration.ofHours(1));
    static final ConfigOption<Duration> CONNECT_TIMEOUT = duration("connect-timeout", Duration.ofSeconds(5));
    static final ConfigOption<Integer> RETRIES = ConfigOptions.key(PREFIX + "retries").intType().defaultValue(3);

    public static final Set<ConfigOption<?>> REQUIRED = Set.of(ENDPOINT);
    public static final Set<ConfigOption<?>> OPTIONAL =
            Set.of(CATALOG, TOKEN, TOKEN_FILE, CA_FILE, TIMEOUT, CONNECT_TIMEOUT, RETRIES);

    private static final long serialVersionUID = 1L;

    final URI endpoint;
    final String caFile;
    final Duration timeout;
    final Duration connectTimeout;
    final int retries;
    private final String catalog;
    private final String token;
    private final String tokenFile;

    /** Reads the options that have our prefix, and refuses those among them that it does not know. */
    public Settings(Map<String, String> options) {
        refuseUnknown(options.keySet());
        Configuration values = Configuration.fromMap(options);
        endpoint = endpoint(values.getOptional(ENDPOINT).orElse(""));
        catalog = values.getOptional(CATALOG).orElse("");
        token = values.getOptional(TOKEN).map(text -> checkedToken(text, TOKEN.key())).orElse(null);
        tokenFile = values.get(TOKEN_FILE);
        caFile = values.get(CA_FILE);
        timeout = values.get(TIMEOUT);
        connectTimeout = values.get(CONNECT_TIMEOUT);
        retries = values.get(RETRIES);
        require(token == null || tokenFile == null, "Give '%s' or '%s', not both.", TOKEN.key(), TOKEN_FILE.key());
        require(caFile == null || usesTls(), "'%s' needs an https:// endpoint.", CA_FILE.key());
        require(!timeout.isZero(), "'%s' must be positive.", TIMEOUT.key());
        require(!connectTimeout.isZero(), "'%s' must be positive.", CONNECT_TIMEOUT.key());
        require(retries >= 0, "'%s' must not be negative.", RETRIES.key());
    }

    /** The sidecar's name for the catalog, or an empty string for its default one. */
    public String catalog() {
        return catalog;
    }

    /** What every request says of its caller. Paimon reads times in the JVM's zone, not in the session's. */
    public CallContext.Builder context() {
        ZoneId zone = ZoneId.systemDefault().normalized();
        return CallContext.newBuilder()
                .setCatalog(catalog)
                .setTimeZone(zone.equals(ZoneOffset.UTC) ? "UTC" : zone.getId());
    }

    boolean usesTls() {
        return "https".equals(endpoint.getScheme());
    }

    /** A token file is read for each request, so that the token can be rotated. */
    Optional<String> token() {
        if (tokenFile == null) {
            return Optional.ofNullable(token);
        }
        try {
            return Optional.of(checkedToken(Files.readString(Path.of(tokenFile)), tokenFile));
        } catch (IOException failure) {
            throw new SidecarException("Cannot read '" + TOKEN_FILE.key() + "': " + failure);
        }
    }

    @Override
    public String toString() {
        return endpoint.toString();
    }

    // gRPC logs a header that it cannot send, value and all.
    private static String checkedToken(String text, String source) {
        String token = text.strip();
        require(token.matches("\\p{Graph}+"), "The token in '%s' must be one word of printable ASCII.", source);
        return token;
    }

    // The message leaves out the text, which may hold a password.
    private static URI endpoint(String text) {
        String advice = "'" + ENDPOINT.key() + "' must be the sidecar's address, as http://HOST:PORT or https://HOST:PORT.";
        try {
            URI uri = new URI(text.strip());
            require(uri.toString().matches("https?://[^/?#@]+/?") && uri.getHost() != null && uri.getPort() <= 0xffff,
                    advice);
            int port = uri.getPort() >= 0 ? uri.getPort() : "https".equals(uri.getScheme()) ? 443 : 80;
            return new URI(uri.getScheme() + "://" + uri.getHost() + ":" + port);
        } catch (URISyntaxException malformed) {
            throw new ValidationException(advice);
        }
    }

    private static void refuseUnknown(Set<String> keys) {
        Set<String> known = new TreeSet<>(Set.of(ENDPOINT.key()));
        OPTIONAL.forEach(option -> known.add(option.key()));
        for (String key : keys) {
            require(!key.startsWith(PREFIX) || known.contains(key),
                    "Unknown option '%s'. The connection's options are: %s.", key, String.join(", ", known));
        }
    }

    private static void require(boolean holds, String format, Object... arguments) {
        if (!holds) {
            throw new ValidationException(String.format(format, arguments));
        }
    }

    private static ConfigOption<String> text(String name) {
        return ConfigOptions.key(PREFIX + name).stringType().noDefaultValue();
    }

    private static ConfigOption<Duration> duration(String name, Duration fallback) {
        return ConfigOptions.key(PREFIX + name).durationType().defaultValue(fallback);
    }
}
