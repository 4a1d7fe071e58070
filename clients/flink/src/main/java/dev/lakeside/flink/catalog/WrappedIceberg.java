package dev.lakeside.flink.catalog;

import java.lang.reflect.Method;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;

final class WrappedIceberg extends Wrapped {
    private static final Map<String, String> METASTORES = Map.of(
            "hadoop", "filesystem",
            "org.apache.iceberg.hadoop.HadoopCatalog", "filesystem",
            "org.apache.iceberg.hive.HiveCatalog", "hive",
            "org.apache.iceberg.aws.glue.GlueCatalog", "glue",
            "org.apache.iceberg.jdbc.JdbcCatalog", "jdbc",
            "org.apache.iceberg.rest.RESTCatalog", "rest");

    WrappedIceberg(Catalog catalog, Map<String, String> options) {
        super(catalog, options);
    }

    @Override
    String type() {
        String type = options.getOrDefault("catalog-type", "hive").toLowerCase(Locale.ROOT);
        String metastore = options.getOrDefault("catalog-impl", type);
        return "iceberg:" + METASTORES.getOrDefault(metastore, metastore);
    }

    @Override
    String location(ObjectPath table) throws TableNotExistException, ReflectiveOperationException {
        // For its plain error when the table is missing.
        catalog.getTable(table);
        if (type().equals("iceberg:filesystem")) {
            // The metadata of a copied table still names the original, so a staging copy would pass for production.
            return options.get("warehouse") + "/" + String.join("/", levels(table));
        }
        Object loaded = invoke("loadTable", table);
        return (String) connectorClass("org.apache.iceberg.Table").getMethod("location").invoke(loaded);
    }

    @Override
    void evict(TableName table) throws ReflectiveOperationException {
        invoke("invalidateTable", table.withoutBranch());
    }

    private String[] levels(ObjectPath table) {
        Stream<String> base = Stream.of(options.getOrDefault("base-namespace", "").split("\\."));
        return Stream.concat(base, Stream.of(table.getDatabaseName(), table.getObjectName()))
                .filter(level -> !level.isEmpty())
                .toArray(String[]::new);
    }

    private Object invoke(String name, ObjectPath table) throws ReflectiveOperationException {
        String[] levels = levels(table);
        Class<?> identifier = connectorClass("org.apache.iceberg.catalog.TableIdentifier");
        Method method = ownCatalog().getReturnType().getMethod(name, identifier);
        return method.invoke(
                ownCatalog().invoke(catalog), identifier.getMethod("of", String[].class).invoke(null, (Object) levels));
    }
}
