package dev.lakeside.flink.source;

import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;

/** A Flight query as a table. Its columns are picked from the stream by name. */
public final class FlightTableSource implements ScanTableSource {
    private final FlightQuery query;
    private final DataType row;

    public FlightTableSource(FlightQuery query, DataType row) {
        this.query = query;
        this.row = row;
    }

    @Override
    public ChangelogMode getChangelogMode() {
        return ChangelogMode.insertOnly();
    }

    @Override
    public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
        return SourceProvider.of(new FlightSource(query, (RowType) row.getLogicalType()));
    }

    @Override
    public DynamicTableSource copy() {
        return new FlightTableSource(query, row);
    }

    @Override
    public String asSummaryString() {
        return "Lakeside at " + query.settings;
    }
}
