package dev.lakeside.flink.catalog;

import dev.lakeside.flink.procedure.Tables;
import dev.lakeside.v1.CallContext;
import java.util.List;
import org.apache.flink.table.catalog.CatalogBaseTable;
import org.apache.flink.table.catalog.GenericInMemoryCatalog;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.CatalogException;

/** Stands in for the wrapped catalog when there is none. It holds no tables, and leaves the sidecar to find them. */
final class NothingWrapped extends GenericInMemoryCatalog implements Tables {
    NothingWrapped(String name, String defaultDatabase) {
        super(name, defaultDatabase);
    }

    /** Flink asks this before it looks for a listing, and only the sidecar knows. */
    @Override
    public boolean databaseExists(String database) {
        return true;
    }

    @Override
    public List<String> listProcedures(String database) {
        return List.of();
    }

    @Override
    public void createTable(ObjectPath path, CatalogBaseTable table, boolean ignoreIfExists) {
        throw new CatalogException("The catalog " + getName() + " wraps nothing, so it cannot keep "
                + path.getFullName() + ". Set 'lakeside.wraps', or create a temporary table.");
    }

    @Override
    public CallContext.Builder pin(String table, CallContext.Builder context) {
        return context;
    }

    @Override
    public void invalidate(String table) {
        // Nothing is cached.
    }
}
