import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Locale;

/** Prints times as a job would that makes partition values with a pattern. */
final class Times {
    private Times() {
    }

    static List<String> print(String pattern, List<String> times) {
        DateTimeFormatter formatter = DateTimeFormatter.ofPattern(pattern, Locale.ROOT);
        return times.stream().map(time -> formatter.format(ZonedDateTime.parse(time))).toList();
    }
}
