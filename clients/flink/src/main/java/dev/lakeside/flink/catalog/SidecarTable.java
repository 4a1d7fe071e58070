package dev.lakeside.flink.catalog;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.catalog.CatalogTable;

/** A plain table description. Flink's own cannot be built in a way that both 1.18 and 2.x have. */
final class SidecarTable implements CatalogTable {
    private final Schema schema;
    private final Map<String, String> options;

    SidecarTable(Schema schema, Map<String, String> options) {
        this.schema = schema;
        this.options = options;
    }

    @Override
    public Schema getUnresolvedSchema() {
        return schema;
    }

    @Override
    public Map<String, String> getOptions() {
        return options;
    }

    @Override
    public CatalogTable copy(Map<String, String> newOptions) {
        return new SidecarTable(schema, newOptions);
    }

    @Override
    public CatalogTable copy() {
        return this;
    }

    @Override
    public boolean isPartitioned() {
        return false;
    }

    @Override
    public List<String> getPartitionKeys() {
        return List.of();
    }

    @Override
    public String getComment() {
        return "";
    }

    @Override
    public Optional<String> getDescription() {
        return Optional.empty();
    }

    @Override
    public Optional<String> getDetailedDescription() {
        return Optional.empty();
    }
}
