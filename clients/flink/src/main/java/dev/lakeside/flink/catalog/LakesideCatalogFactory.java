package dev.lakeside.flink.catalog;

import dev.lakeside.flink.client.Settings;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.factories.CatalogFactory;
import org.apache.flink.table.factories.FactoryUtil;

/** {@code CREATE CATALOG ... WITH ('type' = 'lakeside', ...)}. It does not contact the sidecar. */
public final class LakesideCatalogFactory implements CatalogFactory {
    private static final ConfigOption<String> WRAPS =
            ConfigOptions.key(Settings.PREFIX + "wraps").stringType().noDefaultValue();
    private static final String DEFAULT_DATABASE = "default-database";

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
        options.add(WRAPS);
        return options;
    }

    @Override
    public Catalog createCatalog(Context context) {
        Map<String, String> options = new HashMap<>(context.getOptions());
        String wraps = options.remove(WRAPS.key());
        Settings settings = new Settings(options);
        options.keySet().removeIf(key -> key.startsWith(Settings.PREFIX));
        if (wraps == null) {
            NothingWrapped nothing = wrapNothing(context.getName(), options);
            return LakesideCatalog.around(nothing, nothing, settings);
        }
        if (!wraps.equals("paimon") && !wraps.equals("iceberg")) {
            throw new ValidationException("'" + WRAPS.key() + "' must be 'paimon' or 'iceberg', not '" + wraps + "'.");
        }
        options.put("type", wraps);
        Catalog catalog = FactoryUtil.createCatalog(
                context.getName(), options, context.getConfiguration(), context.getClassLoader());
        Wrapped tables =
                wraps.equals("paimon") ? new WrappedPaimon(catalog, options) : new WrappedIceberg(catalog, options);
        return LakesideCatalog.around(catalog, tables, settings);
    }

    // Someone who gives a warehouse expects calls to be checked against it, so it must not be ignored.
    private static NothingWrapped wrapNothing(String name, Map<String, String> options) {
        Set<String> stray = new TreeSet<>(options.keySet());
        stray.removeAll(Set.of(DEFAULT_DATABASE, FactoryUtil.PROPERTY_VERSION.key()));
        if (!stray.isEmpty()) {
            throw new ValidationException("The options " + stray + " are for a wrapped catalog. Set '" + WRAPS.key()
                    + "' to 'paimon' or 'iceberg', or remove them.");
        }
        return new NothingWrapped(name, options.getOrDefault(DEFAULT_DATABASE, "default"));
    }
}
