package dev.lakeside.flink.source;

import dev.lakeside.flink.client.Settings;
import java.util.HashSet;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.factories.FactoryUtil;

/** A table with {@code 'connector' = 'lakeside'}: a listing, or what the text of a call would delete. */
public final class LakesideTableFactory implements DynamicTableSourceFactory {
    private static final ConfigOption<String> CALL = ConfigOptions.key("call").stringType().noDefaultValue();
    private static final ConfigOption<Boolean> MATCHING_ROWS =
            ConfigOptions.key("matching-rows").booleanType().defaultValue(false);
    private static final ConfigOption<String> LISTING = ConfigOptions.key("listing").stringType().noDefaultValue();
    private static final ConfigOption<String> DATABASE = ConfigOptions.key("database").stringType().defaultValue("");
    private static final ConfigOption<String> TABLE = ConfigOptions.key("table").stringType().defaultValue("");

    @Override
    public String factoryIdentifier() {
        return "lakeside";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Settings.REQUIRED;
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        Set<ConfigOption<?>> options = new HashSet<>(Settings.OPTIONAL);
        options.addAll(Set.of(CALL, MATCHING_ROWS, LISTING, DATABASE, TABLE));
        return options;
    }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        FactoryUtil.TableFactoryHelper helper = FactoryUtil.createTableFactoryHelper(this, context);
        helper.validate();
        FlightQuery query = query(new Settings(context.getCatalogTable().getOptions()), helper.getOptions());
        return new FlightTableSource(query, context.getPhysicalRowDataType());
    }

    private static FlightQuery query(Settings settings, ReadableConfig options) {
        String database = options.get(DATABASE);
        String table = options.get(TABLE);
        if (options.get(CALL) != null && options.get(LISTING) == null && database.isEmpty() && table.isEmpty()) {
            return FlightQuery.statement(settings, options.get(CALL), options.get(MATCHING_ROWS));
        }
        if (options.get(LISTING) != null && options.get(CALL) == null && !options.get(MATCHING_ROWS)) {
            return FlightQuery.listing(settings, database, table, options.get(LISTING));
        }
        throw new ValidationException(
                "Give either 'call', and perhaps 'matching-rows'; or 'listing' with 'database' and 'table'.");
    }
}
