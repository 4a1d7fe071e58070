//! A manifest: the data or changelog files that a commit added and deleted.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::{
    Error, Result,
    avro::{Container, Cursor, Encoding, Malformed, Shape, select},
    error::reason,
};

const VERSION: i64 = 2;

/// One entry, borrowed from the block that holds it. Keys and statistics are left undecoded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry<'a> {
    /// ADD, as opposed to DELETE.
    pub added: bool,
    /// A serialized `BinaryRow`.
    pub partition: &'a [u8],
    pub bucket: i64,
    pub total_buckets: i64,
    pub name: &'a str,
    pub size: u64,
    pub rows: i64,
    pub max_sequence_number: i64,
    pub schema_id: i64,
    pub level: i64,
    pub extra_files: Vec<&'a str>,
    /// The writer's wall clock, counted as if it were UTC.
    pub creation_time: Option<i64>,
    pub embedded_index: Option<&'a [u8]>,
    /// Written by a compaction. False where old files do not say.
    pub compacted: bool,
    pub external_path: Option<&'a str>,
    /// The whole record, in its file's schema.
    pub raw: &'a [u8],
    /// The schema and codec of the entry's file.
    pub encoding: Option<&'a Arc<Encoding>>,
    /// Where in `raw` the kind lies.
    kind_span: (usize, usize),
}

/// What a DELETE must share with an ADD to cancel it, as a digest.
pub type Identity = u128;

impl Entry<'_> {
    pub fn identity(&self) -> Identity {
        self.identity_at(self.level)
    }

    /// The identity that this entry would have at another level.
    pub fn identity_at(&self, level: i64) -> Identity {
        self.digest(level, self.name)
    }

    /// What the identity would be without the name.
    pub fn nameless_identity(&self) -> Identity {
        self.digest(self.level, "")
    }

    fn digest(&self, level: i64, name: &str) -> Identity {
        let mut digest = Sha256::new();
        let mut part = |bytes: &[u8]| {
            digest.update((bytes.len() as u32).to_le_bytes());
            digest.update(bytes);
        };
        part(self.partition);
        part(&self.bucket.to_le_bytes());
        part(&level.to_le_bytes());
        part(name.as_bytes());
        part(self.embedded_index.unwrap_or_default());
        part(self.external_path.unwrap_or_default().as_bytes());
        self.extra_files.iter().for_each(|name| part(name.as_bytes()));
        digest.finalize().first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes))
    }

    /// Appends this record as an ADD or a DELETE, with every other byte unchanged.
    pub fn copy_as(&self, added: bool, out: &mut Vec<u8>) {
        let (start, end) = self.kind_span;
        out.extend(self.raw.get(..start).unwrap_or_default());
        out.push(if added { 0 } else { 2 });
        out.extend(self.raw.get(end..).unwrap_or_default());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum EntrySlot {
    Version,
    Kind,
    Partition,
    Bucket,
    TotalBuckets,
    File,
}

#[derive(Clone, Copy)]
enum FileSlot {
    Name,
    Size,
    Rows,
    MaxSequenceNumber,
    SchemaId,
    Level,
    ExtraFiles,
    CreationTime,
    EmbeddedIndex,
    Source,
    ExternalPath,
}

const ENTRY_SLOTS: [(&str, EntrySlot); 6] = [
    ("_VERSION", EntrySlot::Version),
    ("_KIND", EntrySlot::Kind),
    ("_PARTITION", EntrySlot::Partition),
    ("_BUCKET", EntrySlot::Bucket),
    ("_TOTAL_BUCKETS", EntrySlot::TotalBuckets),
    ("_FILE", EntrySlot::File),
];

/// Every version of Paimon writes the first seven.
const FILE_SLOTS: [(&str, FileSlot); 11] = [
    ("_FILE_NAME", FileSlot::Name),
    ("_FILE_SIZE", FileSlot::Size),
    ("_ROW_COUNT", FileSlot::Rows),
    ("_MAX_SEQUENCE_NUMBER", FileSlot::MaxSequenceNumber),
    ("_SCHEMA_ID", FileSlot::SchemaId),
    ("_LEVEL", FileSlot::Level),
    ("_EXTRA_FILES", FileSlot::ExtraFiles),
    ("_CREATION_TIME", FileSlot::CreationTime),
    ("_EMBEDDED_FILE_INDEX", FileSlot::EmbeddedIndex),
    ("_FILE_SOURCE", FileSlot::Source),
    ("_EXTERNAL_PATH", FileSlot::ExternalPath),
];

/// Visits the entries in order and returns their number.
pub fn each_entry(file: &Container<'_>, mut visit: impl FnMut(&Entry<'_>) -> Result<()>) -> Result<u64> {
    let record = &file.encoding.shape;
    let entry_fields = select(record, &ENTRY_SLOTS, ENTRY_SLOTS.len())?;
    let file_shape = entry_fields.iter().find(|(slot, _)| *slot == Some(EntrySlot::File));
    let file_fields = select(file_shape.ok_or(Malformed("it names no files"))?.1, &FILE_SLOTS, 7)?;
    file.each_record(|cursor| {
        let start = *cursor;
        let mut entry = Entry::default();
        cursor.enter(record)?;
        for (slot, shape) in &entry_fields {
            match slot {
                Some(EntrySlot::Version) => check_version(cursor.long(shape)?, VERSION)?,
                Some(EntrySlot::Kind) => {
                    let shape = cursor.branch(shape)?;
                    let before = cursor.since(start).len();
                    entry.added = is_added(cursor.long(shape)?)?;
                    entry.kind_span = (before, cursor.since(start).len());
                }
                Some(EntrySlot::Partition) => entry.partition = cursor.bytes(shape)?,
                Some(EntrySlot::Bucket) => entry.bucket = cursor.long(shape)?,
                Some(EntrySlot::TotalBuckets) => entry.total_buckets = cursor.long(shape)?,
                Some(EntrySlot::File) => {
                    cursor.enter(shape)?;
                    read_file(cursor, &file_fields, &mut entry)?;
                }
                None => cursor.skip(shape)?,
            }
        }
        visit(&Entry { raw: cursor.since(start), encoding: Some(&file.encoding), ..entry })
    })
}

fn read_file<'a>(
    cursor: &mut Cursor<'a>,
    fields: &[(Option<FileSlot>, &Shape)],
    entry: &mut Entry<'a>,
) -> Result<(), Malformed> {
    for (slot, shape) in fields {
        match slot {
            Some(FileSlot::Name) => entry.name = cursor.text(shape)?,
            Some(FileSlot::Size) => entry.size = cursor.unsigned(shape)?,
            Some(FileSlot::Rows) => entry.rows = cursor.long(shape)?,
            Some(FileSlot::MaxSequenceNumber) => entry.max_sequence_number = cursor.long(shape)?,
            Some(FileSlot::SchemaId) => entry.schema_id = cursor.long(shape)?,
            Some(FileSlot::Level) => entry.level = cursor.long(shape)?,
            Some(FileSlot::ExtraFiles) => entry.extra_files = cursor.items(shape, Cursor::text)?,
            Some(FileSlot::CreationTime) => entry.creation_time = cursor.optional_long(shape)?,
            Some(FileSlot::EmbeddedIndex) => entry.embedded_index = cursor.optional_bytes(shape)?,
            Some(FileSlot::Source) => entry.compacted = cursor.optional_long(shape)? == Some(1),
            Some(FileSlot::ExternalPath) => entry.external_path = cursor.optional_text(shape)?,
            None => cursor.skip(shape)?,
        }
    }
    Ok(())
}

pub(super) fn is_added(kind: i64) -> Result<bool, Malformed> {
    match kind {
        0 | 1 => Ok(kind == 0),
        _ => Err(Malformed("an entry is neither an ADD nor a DELETE")),
    }
}

pub(super) fn check_version(found: i64, known: i64) -> Result<()> {
    if found == known {
        return Ok(());
    }
    Err(unknown_version(found))
}

pub(super) fn unknown_version(found: i64) -> Error {
    Error::precondition(
        reason::UNKNOWN_FORMAT_VERSION,
        format!("its format version is {found}, which Paimon 0.8 to 2.1 do not write; a newer Lakeside may read it"),
    )
}

#[cfg(test)]
mod tests;
