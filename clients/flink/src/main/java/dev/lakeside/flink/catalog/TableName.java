package dev.lakeside.flink.catalog;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.ObjectPath;

/** A procedure's {@code table} argument, split as the sidecar splits it. */
final class TableName {
    private static final Pattern NAME = Pattern.compile("(?:`(.+?)`|([^.]+))\\.(?:`(.+)`|(.+))");

    final String database;
    /** With its {@code $branch_name}, if it has one. */
    final String table;

    TableName(String database, String table) {
        this.database = database;
        this.table = table;
    }

    /** Whether the text may stand for several tables, as {@code db.*} and {@code db.a,db.b} do. */
    static boolean isPattern(String text) {
        return text.chars().anyMatch(c -> "*?,".indexOf(c) >= 0);
    }

    static TableName parse(String text) {
        Matcher name = NAME.matcher(text);
        if (!name.matches()) {
            throw new ValidationException("Write the table name '" + text + "' as 'database.table'.");
        }
        return new TableName(name.group(name.group(1) == null ? 2 : 1), name.group(name.group(3) == null ? 4 : 3));
    }

    ObjectPath withoutBranch() {
        return new ObjectPath(database, table.replaceFirst("(?<=.)\\$.*", ""));
    }

    @Override
    public String toString() {
        return (database.contains(".") ? "`" + database + "`" : database) + "." + table;
    }
}
