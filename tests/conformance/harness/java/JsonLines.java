import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Collectors;

/** A driver's main loop: one JSON request per line in, and one reply with "result" or "error" per line out. */
public final class JsonLines {
    private static final Gson GSON = new GsonBuilder().serializeNulls().create();
    private static final int TRACE_LINES = 12;

    /** Answers one request, whose "op" says what to do, with maps, lists, text, numbers or null. */
    public interface Driver {
        Object answer(JsonObject request) throws Exception;
    }

    private JsonLines() {
    }

    public static void serve(Driver driver) throws IOException {
        PrintStream replies = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        // Engines log to standard output, which would corrupt the replies.
        System.setOut(System.err);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            replies.println(reply(driver, line));
        }
        System.exit(0);
    }

    private static String reply(Driver driver, String line) {
        try {
            Object result = driver.answer(GSON.fromJson(line, JsonObject.class));
            return GSON.toJson(Collections.singletonMap("result", result));
        } catch (Exception | LinkageError | AssertionError failure) {
            StringJoiner causes = new StringJoiner("\ncaused by ");
            Throwable root = failure;
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                causes.add(cause.toString());
                root = cause;
            }
            String trace = Arrays.stream(root.getStackTrace()).limit(TRACE_LINES)
                    .map(frame -> "  at " + frame).collect(Collectors.joining("\n"));
            return GSON.toJson(Map.of("error", causes.toString(), "trace", trace));
        }
    }
}
