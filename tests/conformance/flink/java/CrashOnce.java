import java.io.File;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.flink.table.functions.ScalarFunction;

/** Returns the name of the task that a row passed through, and fails the job once, after a checkpoint in mid-stream. */
public final class CrashOnce extends ScalarFunction {
    private static final long serialVersionUID = 1L;
    private static final AtomicLong ROWS = new AtomicLong();
    private static final Set<Long> COMPLETED = new ConcurrentSkipListSet<>(Set.of(0L));
    private static final AtomicLong CRASHED_AT = new AtomicLong();

    public String eval(String checkpoints, Integer afterRows) throws InterruptedException {
        long row = ROWS.incrementAndGet();
        if (row > afterRows && CRASHED_AT.get() == 0) {
            COMPLETED.add(newestCompleted(new File(checkpoints)));
            // None, the newest so far, one that may have begun before `afterRows`, and one that cannot have.
            if (COMPLETED.size() > 3 && CRASHED_AT.compareAndSet(0, row)) {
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

    /** Flink makes and removes these folders meanwhile. */
    private static long newestCompleted(File checkpoints) {
        return children(checkpoints).flatMap(CrashOnce::children)
                .filter(folder -> new File(folder, "_metadata").exists())
                .mapToLong(folder -> Long.parseLong(folder.getName().substring("chk-".length())))
                .max()
                .orElse(0);
    }

    private static Stream<File> children(File folder) {
        return Stream.ofNullable(folder.listFiles()).flatMap(Stream::of);
    }
}
