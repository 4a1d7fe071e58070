package dev.lakeside.flink.procedure;

import dev.lakeside.v1.CallContext;

/** What a call needs from the catalog that Flink reads and writes its table through. */
public interface Tables {
    /** Says where that catalog keeps the table, so that a sidecar which has it elsewhere refuses. */
    CallContext.Builder pin(String table, CallContext.Builder context);

    /** Drops what that catalog has cached of the table. */
    void invalidate(String table);
}
