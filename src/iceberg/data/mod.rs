//! The rows of data files and of the delete files that hide some of them.

mod avro;
mod compression;
mod conform;
mod encode;
mod equality;
mod fetched;
mod file;
mod footer;
mod footer_metrics;
#[cfg(feature = "fuzz")]
pub mod fuzzing;
mod hadoop_lz4;
mod hidden;
mod metrics;
mod orc;
mod pages;
mod parquet_schema;
mod positions;
mod projection;
mod read;
mod row_groups;
mod search;
mod source;
mod splice;
mod stored;
pub(crate) mod strings;
mod survivors;
mod tuning;
mod variant;
mod vector;
mod write;
mod write_settings;

pub(crate) use avro::AVRO_WINDOW_BYTES;
pub use conform::arrow_schema;
pub use equality::DeletedKeys;
pub(crate) use equality::leaf;
pub(crate) use file::{Format, OpenFile};
pub(crate) use footer::NAME_MAPPING;
pub use hidden::{Hidden, HiddenRows};
pub use positions::{Positions, mask_of, select_rows, write_position_deletes};
pub use read::{Reader, check_readable};
pub use vector::encode_vectors;
pub use write::write_file;
pub use write_settings::WriteSettings;
pub(crate) use {
    encode::decoded_bytes,
    fetched::most_in_memory,
    positions::{read_position_deletes, write_partition_deletes},
    splice::Splice,
    stored::stored_schema,
    survivors::decoded_ahead,
    write::FileWriter,
};

use parquet::errors::ParquetError;

use crate::{Error, ErrorKind, error::reason, storage::Location};

pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: u64 = 4 << 20;

/// A list of one range.
pub(crate) fn only(rows: std::ops::Range<u64>) -> Vec<std::ops::Range<u64>> {
    std::iter::once(rows).collect()
}

fn parquet_failure(error: ParquetError, action: &str, location: &Location) -> Error {
    let cause = match error {
        ParquetError::External(cause) => match cause.downcast::<Error>() {
            Ok(ours) => return *ours,
            Err(cause) => cause.to_string(),
        },
        other => other.to_string(),
    };
    let (kind, reason) = match action {
        "read" => (ErrorKind::DataLoss, reason::CORRUPT_DATA),
        _ => (ErrorKind::Unavailable, reason::STORAGE_FAILED),
    };
    Error::new(kind, reason, format!("cannot {action} {location}: {cause}"))
}
