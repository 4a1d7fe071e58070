package dev.lakeside.flink.catalog;

import dev.lakeside.flink.procedure.Tables;
import dev.lakeside.v1.CallContext;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.CatalogException;
import org.apache.flink.table.catalog.exceptions.DatabaseNotExistException;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;

/**
 * The user's own Paimon or Iceberg catalog. Its connector is reached by reflection, so that the plug-in is tied to no
 * version of either, nor to the class loader that holds it.
 */
abstract class Wrapped implements Tables {
    final Catalog catalog;
    final Map<String, String> options;

    Wrapped(Catalog catalog, Map<String, String> options) {
        this.catalog = catalog;
        this.options = options;
    }

    /** As {@code CallContext.expected_catalog_type} spells it. */
    abstract String type();

    abstract String location(ObjectPath table) throws TableNotExistException, ReflectiveOperationException;

    abstract void evict(TableName table) throws ReflectiveOperationException;

    @Override
    public final CallContext.Builder pin(String table, CallContext.Builder context) {
        String location;
        try {
            location = TableName.isPattern(table)
                    ? options.get("warehouse") : location(TableName.parse(table).withoutBranch());
        } catch (TableNotExistException missing) {
            throw new ValidationException(missing.getMessage());
        } catch (ReflectiveOperationException failure) {
            throw new CatalogException("Cannot ask the wrapped catalog where " + table + " is.", unwrap(failure));
        }
        if (location == null || location.isBlank()) {
            throw new ValidationException("The wrapped catalog gives no location for " + table + ", so the sidecar "
                    + "could not check that it means the same. Name one table that has files of its own.");
        }
        return context.setExpectedLocation(location).setExpectedCatalogType(type());
    }

    @Override
    public final void invalidate(String table) {
        try {
            for (TableName name : TableName.isPattern(table) ? neighbours(table) : List.of(TableName.parse(table))) {
                evict(name);
            }
        } catch (ReflectiveOperationException failure) {
            throw new CatalogException("The call has ended, but the wrapped catalog may still cache " + table
                    + ". Create the catalog again before you use the table.", unwrap(failure));
        }
    }

    /** Every table of the databases that a pattern can reach. Evicting too many costs only a reload. */
    private List<TableName> neighbours(String pattern) {
        String prefix = pattern.split("\\.", 2)[0];
        boolean oneDatabase = !pattern.contains(",") && prefix.matches("\\w+");
        List<TableName> names = new ArrayList<>();
        for (String database : oneDatabase ? List.of(prefix) : catalog.listDatabases()) {
            try {
                catalog.listTables(database).forEach(table -> names.add(new TableName(database, table)));
            } catch (DatabaseNotExistException nothingToEvict) {
                continue;
            }
        }
        return names;
    }

    /** Both connectors give their own catalog through {@code catalog()}, whose return type is its public interface. */
    final Method ownCatalog() throws NoSuchMethodException {
        return catalog.getClass().getMethod("catalog");
    }

    final Class<?> connectorClass(String name) throws ClassNotFoundException {
        return Class.forName(name, true, catalog.getClass().getClassLoader());
    }

    static Throwable unwrap(ReflectiveOperationException failure) {
        return failure instanceof InvocationTargetException ? failure.getCause() : failure;
    }
}
