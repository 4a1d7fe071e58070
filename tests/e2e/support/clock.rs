//! The times of the fixtures. A test that needs a clock takes it from here, and so holds on any date.

use std::{
    fs,
    path::Path,
    sync::LazyLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use lakeside::{
    clock::{DAY_MILLIS, FixedClock},
    config::TableFormat,
};

fn field(file: &str, key: &str) -> i64 {
    let bytes = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file)).unwrap();
    serde_json::from_slice::<serde_json::Value>(&bytes).unwrap()[key].as_i64().unwrap()
}

fn written_millis(format: TableFormat) -> i64 {
    static PAIMON: LazyLock<i64> =
        LazyLock::new(|| field("warehouse/default.db/orders/snapshot/snapshot-12", "timeMillis"));
    static ICEBERG: LazyLock<i64> =
        LazyLock::new(|| field("iceberg/position_deletes/metadata/v10.metadata.json", "last-updated-ms"));
    if format == TableFormat::Paimon { *PAIMON } else { *ICEBERG }
}

/// When Java wrote the fixtures of a format, to within a minute.
pub fn written(format: TableFormat) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(written_millis(format).unsigned_abs())
}

/// By then every file is old enough to be an orphan, and no snapshot has reached Iceberg's five days.
pub fn four_days_later(format: TableFormat) -> FixedClock {
    FixedClock(written_millis(format) + 4 * DAY_MILLIS)
}
