//! An index manifest: every hash index, deletion-vector file and global index of a snapshot.

use super::manifest::{check_version, is_added};
use crate::{
    Result,
    avro::{Container, Shape, select},
};

const VERSION: i64 = 1;
pub const DELETION_VECTORS: &str = "DELETION_VECTORS";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexEntry<'a> {
    pub partition: &'a [u8],
    pub bucket: i64,
    pub index_type: &'a str,
    pub name: &'a str,
    pub size: u64,
    pub external_path: Option<&'a str>,
    pub global: bool,
    /// The whole record, in its file's schema.
    pub raw: &'a [u8],
}

#[derive(Clone, Copy)]
enum Slot {
    Version,
    Kind,
    Partition,
    Bucket,
    IndexType,
    Name,
    Size,
    ExternalPath,
    Global,
}

/// Every version of Paimon writes the first seven.
const SLOTS: [(&str, Slot); 9] = [
    ("_VERSION", Slot::Version),
    ("_KIND", Slot::Kind),
    ("_PARTITION", Slot::Partition),
    ("_BUCKET", Slot::Bucket),
    ("_INDEX_TYPE", Slot::IndexType),
    ("_FILE_NAME", Slot::Name),
    ("_FILE_SIZE", Slot::Size),
    ("_EXTERNAL_PATH", Slot::ExternalPath),
    ("_GLOBAL_INDEX", Slot::Global),
];

/// Visits the entries in order. Paimon writes only ADDs here and reads any entry as one.
pub fn each_entry(file: &Container<'_>, mut visit: impl FnMut(&IndexEntry<'_>) -> Result<()>) -> Result<u64> {
    let record = &file.encoding.shape;
    let fields = select(record, &SLOTS, 7)?;
    file.each_record(|cursor| {
        let start = *cursor;
        let mut entry = IndexEntry::default();
        cursor.enter(record)?;
        for (slot, shape) in &fields {
            match slot {
                Some(Slot::Version) => check_version(cursor.long(shape)?, VERSION)?,
                Some(Slot::Kind) => is_added(cursor.long(shape)?).map(drop)?,
                Some(Slot::Partition) => entry.partition = cursor.bytes(shape)?,
                Some(Slot::Bucket) => entry.bucket = cursor.long(shape)?,
                Some(Slot::IndexType) => entry.index_type = cursor.text(shape)?,
                Some(Slot::Name) => entry.name = cursor.text(shape)?,
                Some(Slot::Size) => entry.size = cursor.unsigned(shape)?,
                Some(Slot::ExternalPath) => entry.external_path = cursor.optional_text(shape)?,
                Some(Slot::Global) => {
                    let shape = cursor.branch(shape)?;
                    entry.global = *shape != Shape::Null;
                    cursor.skip(shape)?;
                }
                None => cursor.skip(shape)?,
            }
        }
        entry.raw = cursor.since(start);
        visit(&entry)
    })
}
