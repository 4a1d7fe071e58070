import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a script in a new streaming session, and answers with its last statement's rows once that job has ended. */
public final class StreamingDriver {
    private StreamingDriver() {
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(StreamingDriver::answer);
    }

    private static Object answer(JsonObject request) throws Exception {
        TableEnvironment flink = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        request.getAsJsonObject("settings").asMap()
                .forEach((key, value) -> flink.getConfig().set(key, value.getAsString()));
        TableResult result = null;
        for (JsonElement statement : request.getAsJsonArray("statements")) {
            result = flink.executeSql(statement.getAsString());
        }
        List<Object[]> rows = new ArrayList<>();
        // The iterator stays open: closing that of an INSERT fails once its cluster has gone.
        result.collect().forEachRemaining(
                row -> rows.add(IntStream.range(0, row.getArity()).mapToObj(row::getField).toArray()));
        return rows;
    }
}
