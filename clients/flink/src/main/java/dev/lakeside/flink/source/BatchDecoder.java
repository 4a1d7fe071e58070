package dev.lakeside.flink.source;

import java.io.IOException;
import java.nio.Buffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flight.impl.Flight.FlightData;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorLoader;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeCasts;

/** Turns Flight messages into rows of a declared type. The rows are copies, so no Arrow memory outlives a batch. */
final class BatchDecoder implements AutoCloseable {
    private final RowType row;
    private final BufferAllocator allocator = new RootAllocator();
    private Schema schema;

    BatchDecoder(RowType row) {
        this.row = row;
    }

    /** Arrow's own check ends in a class that cannot be loaded, and from then on names no cause. */
    static void requireMemoryAccess() {
        if (!Buffer.class.getModule().isOpen(Buffer.class.getPackageName(), BatchDecoder.class.getModule())) {
            throw new IllegalStateException("Reading from Lakeside uses Apache Arrow, which needs the JVM flag "
                    + "--add-opens=java.base/java.nio=ALL-UNNAMED. Add it to env.java.opts.all in Flink's "
                    + "configuration, or to the command line of an embedded cluster, and restart.");
        }
    }

    List<RowData> decode(FlightData data) throws IOException {
        if (data.getDataHeader().isEmpty()) {
            return List.of();
        }
        Message header = Message.getRootAsMessage(data.getDataHeader().asReadOnlyByteBuffer());
        if (header.headerType() == MessageHeader.Schema) {
            schema = MessageSerializer.deserializeSchema(header);
            row.getFields().forEach(this::column);
            return List.of();
        }
        if (header.headerType() != MessageHeader.RecordBatch || schema == null) {
            throw new IOException("Unexpected Arrow message: " + MessageHeader.name(header.headerType()));
        }
        ArrowBuf body = allocator.buffer(data.getDataBody().size());
        body.setBytes(0, data.getDataBody().asReadOnlyByteBuffer());
        // The batch takes over the body.
        try (ArrowRecordBatch batch = MessageSerializer.deserializeRecordBatch(header, body);
                VectorSchemaRoot vectors = VectorSchemaRoot.create(schema, allocator)) {
            new VectorLoader(vectors).load(batch);
            return rows(vectors);
        }
    }

    @Override
    public void close() {
        allocator.close();
    }

    private List<RowData> rows(VectorSchemaRoot vectors) {
        List<RowData> rows = new ArrayList<>(vectors.getRowCount());
        while (rows.size() < vectors.getRowCount()) {
            rows.add(new GenericRowData(row.getFieldCount()));
        }
        for (int position = 0; position < row.getFieldCount(); position++) {
            RowType.RowField declared = row.getFields().get(position);
            ArrowColumn column = column(declared);
            FieldVector vector = vectors.getVector(declared.getName());
            for (int index = 0; index < rows.size(); index++) {
                ((GenericRowData) rows.get(index)).setField(position, column.get(vector, index));
            }
        }
        return rows;
    }

    private ArrowColumn column(RowType.RowField declared) {
        Field field = schema.getFields().stream().filter(sent -> sent.getName().equals(declared.getName())).findFirst()
                .orElseThrow(() -> new ValidationException("The sidecar sends no column `" + declared.getName()
                        + "`, only: " + ArrowColumn.rowType(schema.getFields())));
        ArrowColumn column = ArrowColumn.of(field);
        LogicalType sent = column.type.getLogicalType();
        if (!LogicalTypeCasts.supportsAvoidingCast(sent, declared.getType())) {
            throw new ValidationException("Declare the column `" + declared.getName() + "` as "
                    + sent.asSummaryString() + ", not " + declared.getType().asSummaryString() + ".");
        }
        return column;
    }
}
