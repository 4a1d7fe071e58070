import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.flink.table.functions.ScalarFunction;

/** Returns the name of the task that a row passed through, and fails the job once, after a checkpoint in mid-stream. */
public final class CrashOnce extends ScalarFunction {
    private static final long serialVersionUID = 1L;
    private static final AtomicLong ROWS = new AtomicLong();
    private static final AtomicLong AWAITED_CHECKPOINT = new AtomicLong();
    private static final AtomicLong CRASHED_AT = new AtomicLong();

    static Map<String, Long> report() {
        return Map.of("rows", ROWS.get(), "crashed_at", CRASHED_AT.get());
    }

    public String eval(String checkpoints, Integer afterRows) throws IOException, InterruptedException {
        long row = ROWS.incrementAndGet();
        if (row > afterRows && CRASHED_AT.get() == 0) {
            long completed = newestCompleted(Path.of(checkpoints));
            // The next one may have begun before this row.
            AWAITED_CHECKPOINT.compareAndSet(0, completed + 2);
            if (completed >= AWAITED_CHECKPOINT.get() && CRASHED_AT.compareAndSet(0, row)) {
                throw new IllegalStateException("the planned crash");
            }
            Thread.sleep(10);
        }
        return Thread.currentThread().getName();
    }

    @Override
    public boolean isDeterministic() {
        return false;
    }

    private static long newestCompleted(Path checkpoints) throws IOException {
        try (Stream<Path> jobs = Files.list(checkpoints); Stream<Path> folders = Files.list(jobs.findAny().get())) {
            return folders.filter(folder -> Files.exists(folder.resolve("_metadata")))
                    .mapToLong(folder -> Long.parseLong(folder.getFileName().toString().substring("chk-".length())))
                    .max()
                    .orElse(0);
        }
    }
}
