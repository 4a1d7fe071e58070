package dev.lakeside.flink.catalog;

import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.factories.Factory;
import org.apache.flink.table.factories.FactoryUtil;

/** A catalog has one table factory. This one serves our tables and hands the others to the wrapped catalog's. */
final class RoutingFactory implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    private final Factory wrapped;
    private final SidecarTables sidecarTables;

    /** Where {@code wrapped} is null, Flink finds a table's factory by its {@code connector} option. */
    RoutingFactory(Factory wrapped, SidecarTables sidecarTables) {
        this.wrapped = wrapped;
        this.sidecarTables = sidecarTables;
    }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        if (isOurs(context)) {
            return sidecarTables.source(context);
        }
        if (wrapped instanceof DynamicTableSourceFactory) {
            return ((DynamicTableSourceFactory) wrapped).createDynamicTableSource(context);
        }
        return FactoryUtil.createDynamicTableSource(null, context.getObjectIdentifier(), context.getCatalogTable(),
                context.getEnrichmentOptions(), context.getConfiguration(), context.getClassLoader(),
                context.isTemporary());
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        if (isOurs(context)) {
            throw new ValidationException(context.getObjectIdentifier() + " comes from the sidecar and is read-only.");
        }
        if (wrapped instanceof DynamicTableSinkFactory) {
            return ((DynamicTableSinkFactory) wrapped).createDynamicTableSink(context);
        }
        return FactoryUtil.createDynamicTableSink(null, context.getObjectIdentifier(), context.getCatalogTable(),
                context.getEnrichmentOptions(), context.getConfiguration(), context.getClassLoader(),
                context.isTemporary());
    }

    @Override
    public String factoryIdentifier() {
        return "lakeside";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    private static boolean isOurs(Context context) {
        return !context.isTemporary() && SidecarTables.owns(context.getObjectIdentifier().toObjectPath());
    }
}
