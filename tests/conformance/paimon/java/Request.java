import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Typed access to the arguments of one request. Absent and null are alike. */
final class Request {
    private final JsonObject json;

    Request(JsonObject json) {
        this.json = json;
    }

    boolean has(String name) {
        return json.has(name) && !json.get(name).isJsonNull();
    }

    String text(String name) {
        return has(name) ? json.get(name).getAsString() : null;
    }

    Long number(String name) {
        return has(name) ? json.get(name).getAsLong() : null;
    }

    List<String> list(String name) {
        return has(name) ? texts(json.get(name)) : List.of();
    }

    Map<String, String> map(String name) {
        Map<String, String> map = new LinkedHashMap<>();
        if (has(name)) {
            json.getAsJsonObject(name).asMap().forEach((key, value) -> map.put(key, textOf(value)));
        }
        return map;
    }

    List<List<String>> rows(String name) {
        List<List<String>> rows = new ArrayList<>();
        json.getAsJsonArray(name).forEach(row -> rows.add(texts(row)));
        return rows;
    }

    private static List<String> texts(JsonElement array) {
        List<String> texts = new ArrayList<>();
        array.getAsJsonArray().forEach(element -> texts.add(textOf(element)));
        return texts;
    }

    private static String textOf(JsonElement element) {
        return element.isJsonNull() ? null : element.getAsString();
    }
}
