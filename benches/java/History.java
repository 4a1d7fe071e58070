import java.io.IOException;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataTypeRoot;

/**
 * Gives a table the metadata of a long streaming job, through Paimon's own commits. Every entry carries the statistics
 * of a file that Paimon really wrote. Only what an expiry deletes or asks for exists, as stubs that nothing opens.
 */
final class History {
    private static final int TEMPLATES = 200;
    private static final int FILES_PER_DAY = 2000;
    private static final LocalDate FIRST_DAY = LocalDate.of(2020, 1, 1);

    private record Bucket(BinaryRow partition, int number) {
    }

    private final FileStoreTable table;
    private final Random random = new Random(1);
    private final List<DataFileMeta> templates = new ArrayList<>();
    private long files;
    private long checkpoint;

    History(FileStoreTable table) throws Exception {
        this.table = table;
        while (templates.size() < TEMPLATES) {
            writeTemplates();
        }
    }

    /** Each round appends files, perhaps tags the result, and then compacts some of those files into one a bucket. */
    void grow(int rounds, int added, int compacted, int tagEvery) throws Exception {
        try (StreamTableCommit commit = table.newCommit(UUID.randomUUID().toString())) {
            for (int round = 1; round <= rounds; round++) {
                Map<Bucket, List<DataFileMeta>> fresh = newFiles(added);
                commit.commit(checkpoint++, appends(fresh));
                if (compacted > 0 && !table.primaryKeys().isEmpty()) {
                    // Under a primary key, an expiry asks for the appended files too.
                    for (Map.Entry<Bucket, List<DataFileMeta>> bucket : fresh.entrySet()) {
                        writeStubs(bucket.getKey(), bucket.getValue());
                    }
                }
                if (tagEvery > 0 && round % tagEvery == 0) {
                    table.createTag("checkpoint-" + checkpoint);
                }
                if (compacted > 0) {
                    commit.commit(checkpoint++, compactions(fresh, compacted));
                }
            }
        }
    }

    private void writeTemplates() throws Exception {
        try (StreamTableWrite write = table.newStreamWriteBuilder().newWrite()) {
            write.write(randomRow());
            write.write(randomRow());
            for (CommitMessage message : write.prepareCommit(true, 0)) {
                for (DataFileMeta file : ((CommitMessageImpl) message).newFilesIncrement().newFiles()) {
                    templates.add(file);
                    table.fileIO().deleteQuietly(path(new Bucket(message.partition(), message.bucket()), file));
                }
            }
        }
    }

    private GenericRow randomRow() {
        List<Object> values = new ArrayList<>();
        for (DataField field : table.rowType().getFields()) {
            long number = random.nextLong();
            String text = table.partitionKeys().contains(field.name()) ? FIRST_DAY.toString() : "%x".formatted(number);
            values.add(field.type().is(DataTypeRoot.BIGINT) ? (Object) number : BinaryString.fromString(text));
        }
        return GenericRow.of(values.toArray());
    }

    private Map<Bucket, List<DataFileMeta>> newFiles(int count) {
        Map<Bucket, List<DataFileMeta>> fresh = new LinkedHashMap<>();
        UUID writer = UUID.randomUUID();
        for (int i = 0; i < count; i++) {
            fresh.computeIfAbsent(bucketOf(files++), bucket -> new ArrayList<>()).add(newFile(writer, i));
        }
        return fresh;
    }

    private Bucket bucketOf(long file) {
        if (table.partitionKeys().isEmpty()) {
            return new Bucket(BinaryRow.EMPTY_ROW, (int) (file % table.coreOptions().bucket()));
        }
        return new Bucket(BinaryRow.singleColumn(FIRST_DAY.plusDays(file / FILES_PER_DAY).toString()), 0);
    }

    private DataFileMeta newFile(UUID writer, int number) {
        return templates.get(random.nextInt(templates.size())).rename("data-" + writer + "-" + number + ".parquet");
    }

    private List<CommitMessage> appends(Map<Bucket, List<DataFileMeta>> fresh) {
        List<CommitMessage> messages = new ArrayList<>();
        fresh.forEach((bucket, added) -> messages.add(
                message(bucket, new DataIncrement(added, List.of(), List.of()), CompactIncrement.emptyIncrement())));
        return messages;
    }

    private List<CommitMessage> compactions(Map<Bucket, List<DataFileMeta>> fresh, int count) throws IOException {
        List<CommitMessage> messages = new ArrayList<>();
        int left = count;
        for (Map.Entry<Bucket, List<DataFileMeta>> bucket : fresh.entrySet()) {
            List<DataFileMeta> before = bucket.getValue().stream().limit(left).toList();
            if (before.isEmpty()) {
                break;
            }
            left -= before.size();
            writeStubs(bucket.getKey(), before);
            DataFileMeta after = newFile(UUID.randomUUID(), 0);
            writeStubs(bucket.getKey(), List.of(after));
            CompactIncrement merged = new CompactIncrement(before, List.of(after), List.of());
            messages.add(message(bucket.getKey(), DataIncrement.emptyIncrement(), merged));
        }
        return messages;
    }

    /** Each has its recorded size, or it would count as cut short. */
    private void writeStubs(Bucket bucket, List<DataFileMeta> stubs) throws IOException {
        for (DataFileMeta file : stubs) {
            table.fileIO().writeFile(path(bucket, file), "x".repeat((int) file.fileSize()), true);
        }
    }

    private CommitMessage message(Bucket bucket, DataIncrement data, CompactIncrement compaction) {
        int buckets = table.coreOptions().bucket();
        return new CommitMessageImpl(bucket.partition(), bucket.number(), buckets, data, compaction);
    }

    private Path path(Bucket bucket, DataFileMeta file) {
        return new Path(table.store().pathFactory().bucketPath(bucket.partition(), bucket.number()), file.fileName());
    }
}
