//! Every `Error::reason`. Clients match on them, so none may change. `docs/reference/errors.md` gives the remedies.

macro_rules! reasons {
    ($($name:ident,)*) => {
        $(pub(crate) const $name: &str = stringify!($name);)*

        pub(crate) const ALL: &[&str] = &[$($name),*];
    };
}

reasons! {
    // The request
    INVALID_ARGUMENT,
    SYNTAX_ERROR,
    STATEMENT_TOO_LONG,
    UNKNOWN_PROCEDURE,
    UNKNOWN_ARGUMENT,
    INVALID_WORKFLOW,
    REQUEST_ID_REUSED,
    UNSUPPORTED,

    // The SQL of a row delete
    INVALID_SQL,
    UNSUPPORTED_SQL,
    UNKNOWN_COLUMN,
    UNKNOWN_INPUT,
    BAD_VALUE,
    MEMORY_LIMIT,

    // What the request names
    NO_CATALOG,
    CATALOG_NOT_FOUND,
    WAREHOUSE_NOT_FOUND,
    DATABASE_NOT_FOUND,
    TABLE_NOT_FOUND,
    NO_TABLE_MATCHES,
    AMBIGUOUS_TABLE,
    BRANCH_NOT_FOUND,
    SNAPSHOT_NOT_FOUND,
    TAG_NOT_FOUND,
    TAG_EXISTS,

    // What the caller expects
    LOCATION_MISMATCH,
    CATALOG_TYPE_MISMATCH,
    SNAPSHOT_MISMATCH,

    // Rights
    UNAUTHENTICATED,
    READ_ONLY_TOKEN,
    READ_ONLY_CATALOG,
    READ_ONLY_ACL,
    PROCEDURE_DENIED,

    // The state of the table
    NEEDS_JAVA,
    LIVE_WRITER,
    NO_SNAPSHOT,
    NOT_PARTITIONED,
    NOTHING_TO_UNDO,
    COMMITTED_SINCE,
    ALREADY_AUTO_TAGGED,
    NOT_AN_ANCESTOR,
    SNAPSHOT_IN_USE,
    GC_DISABLED,
    BAD_PROPERTY,
    RECENT_CUTOFF,
    PREFIX_MISMATCH,
    OUTSIDE_TABLE,
    SHARED_LOCATION,
    BRANCH_WITHOUT_SCHEMA,
    FOREIGN_CATALOG,
    PAIMON_VIEW,
    STALE_ICEBERG_CATALOG,
    TABLE_MOVED,

    // Other writers
    CONFLICT,
    STALE_PLAN,
    REF_DROPPED,
    COMMIT_UNKNOWN,
    OUTCOME_UNKNOWN,

    // Damage
    FILE_MISSING,
    FILES_GONE,
    CORRUPT_METADATA,
    CORRUPT_DATA,
    UNKNOWN_FORMAT_VERSION,
    UNREADABLE_ICEBERG_METADATA,
    UNREADABLE_RECORD,

    // Storage and catalogs
    NO_CREDENTIALS,
    STORAGE_DENIED,
    STORAGE_FAILED,
    CATALOG_UNAUTHENTICATED,
    CATALOG_DENIED,
    CATALOG_REFUSED,
    CATALOG_PROTOCOL,
    CATALOG_UNAVAILABLE,

    // The sidecar
    CANCELLED,
    SHUTTING_DOWN,
    TOO_MANY_CALLS,
    OPERATION_EXISTS,
    OPERATION_NOT_FOUND,
    TICKET_EXPIRED,
    NOT_A_SIDECAR,
    UNPROTECTED_ADDRESS,
    CANNOT_LISTEN,
    INTERNAL,

    // The command line
    FAILED,
    CALL_FAILED,
    REMOTE,
    UNREACHABLE,
    OUTPUT_FAILED,
    CLOSED_PIPE,
    NO_TEMPORARY_FOLDER,
}
