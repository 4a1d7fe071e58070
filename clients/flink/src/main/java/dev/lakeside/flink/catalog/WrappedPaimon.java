package dev.lakeside.flink.catalog;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;

final class WrappedPaimon extends Wrapped {
    WrappedPaimon(Catalog catalog, Map<String, String> options) {
        super(catalog, options);
    }

    @Override
    String type() {
        return "paimon:" + options.getOrDefault("metastore", "filesystem").toLowerCase(Locale.ROOT);
    }

    @Override
    String location(ObjectPath table) throws TableNotExistException {
        return catalog.getTable(table).getOptions().get("path");
    }

    @Override
    void evict(TableName table) throws ReflectiveOperationException {
        Optional<Method> invalidate = Arrays.stream(ownCatalog().getReturnType().getMethods())
                .filter(method -> method.getName().equals("invalidateTable"))
                .findFirst();
        // Paimon 0.8 has no cache, and no such method.
        if (invalidate.isPresent()) {
            Method identifier = connectorClass("org.apache.paimon.catalog.Identifier")
                    .getMethod("create", String.class, String.class);
            for (String name : List.of(table.table, table.withoutBranch().getObjectName())) {
                invalidate.get().invoke(ownCatalog().invoke(catalog), identifier.invoke(null, table.database, name));
            }
        }
    }
}
