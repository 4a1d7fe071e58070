//! Where the files that all branches share are kept.

use jiff::tz::TimeZone;

use super::{
    index_manifest::IndexEntry,
    manifest_list::ManifestMeta,
    partition_text::{self, Style},
    row::{self, KeyType, Value},
    schema::Schema,
};
use crate::{Error, Result, storage::Location};

pub const POSTPONE_BUCKET: i64 = -2;

#[derive(Debug, Clone)]
pub struct Layout {
    pub manifests: Location,
    pub indexes: Location,
    pub statistics: Location,
    /// Holds the partition directories.
    pub data: Location,
    pub partition_keys: Vec<String>,
    pub partition_types: Vec<KeyType>,
    pub default_partition: String,
    style: Style,
    indexes_beside_data: bool,
}

impl Layout {
    /// `zone` stands in for the writer's, which only zoned timestamps without `partition.legacy-name` depend on.
    pub fn new(table: &Location, schema: &Schema, zone: &TimeZone) -> Result<Self> {
        let options = &schema.options;
        let data = match options.get("data-file.path-directory").filter(|path| !path.is_empty()) {
            // Java resolves it against the table's directory, so with a scheme it leads elsewhere.
            Some(path) if path.split('/').next().is_some_and(|first| first.contains(':')) => {
                let message = format!("{path:?} is not a path inside {table}");
                return Err(Error::unsupported(message).at("data-file.path-directory"));
            }
            Some(path) => {
                table.join(path).map_err(|error| Error::unsupported(error.message).at("data-file.path-directory"))?
            }
            None => table.clone(),
        };
        Ok(Self {
            manifests: table.join("manifest")?,
            indexes: table.join("index")?,
            statistics: table.join("statistics")?,
            data,
            partition_keys: schema.partition_keys.clone(),
            partition_types: schema.partition_types()?,
            default_partition: options.get("partition.default-name").unwrap_or("__DEFAULT_PARTITION__").to_owned(),
            style: if options.flag("partition.legacy-name")? == Some(false) {
                Style::Cast(zone.clone())
            } else {
                Style::Legacy
            },
            indexes_beside_data: options.is_on("index-file-in-data-file-dir")?,
        })
    }

    pub fn partition(&self, serialized: &[u8]) -> Result<Vec<Value>> {
        Ok(row::decode(serialized, &self.partition_types)?)
    }

    /// As `dt=2024-01-01/city=a%2Fb`, and empty for a table without partitions.
    pub fn partition_path(&self, serialized: &[u8]) -> Result<String> {
        let mut path = String::new();
        let values = self.partition(serialized)?;
        for ((key, key_type), value) in self.partition_keys.iter().zip(&self.partition_types).zip(&values) {
            let text =
                partition_text::text(value, *key_type, &self.style)?.filter(|text| !partition_text::is_blank(text));
            path.extend((!path.is_empty()).then_some('/'));
            partition_text::escape_into(&mut path, key);
            path.push('=');
            partition_text::escape_into(&mut path, text.as_deref().unwrap_or(&self.default_partition));
        }
        Ok(path)
    }

    /// Whether the names of partitions are those of the writer's time zone.
    pub(crate) fn depends_on_zone(&self) -> bool {
        matches!(self.style, Style::Cast(_))
            && self.partition_types.iter().any(|key| matches!(key, KeyType::Timestamp { zoned: true, .. }))
    }

    pub fn bucket_directory(&self, partition: &[u8], bucket: i64) -> Result<Location> {
        let bucket = if bucket == POSTPONE_BUCKET { "bucket-postpone".to_owned() } else { format!("bucket-{bucket}") };
        match self.partition_path(partition)? {
            path if path.is_empty() => self.data.join(&bucket),
            path => self.data.join(&format!("{path}/{bucket}")),
        }
    }

    /// The directory of a data file and of its extra files.
    pub fn data_directory(&self, partition: &[u8], bucket: i64, external_path: Option<&str>) -> Result<Location> {
        external_path.map_or_else(|| self.bucket_directory(partition, bucket), external_directory)
    }

    /// Where an index file may be. Writers differ on whether a global index follows `index-file-in-data-file-dir`.
    pub fn index_directories(&self, entry: &IndexEntry<'_>) -> Result<Vec<Location>> {
        let beside_data = || self.bucket_directory(entry.partition, entry.bucket);
        Ok(match entry.external_path {
            Some(path) => vec![external_directory(path)?],
            None if !self.indexes_beside_data => vec![self.indexes.clone()],
            None if entry.global => vec![self.indexes.clone(), beside_data()?],
            None => vec![beside_data()?],
        })
    }

    /// What a manifest's bounds say about its partitions.
    pub fn bounds<'a>(&self, manifest: &'a ManifestMeta) -> Bounds<'a> {
        let decode = |row| self.partition(row).unwrap_or_default();
        Bounds { min: decode(&manifest.min_partition), max: decode(&manifest.max_partition), manifest }
    }
}

fn external_directory(path: &str) -> Result<Location> {
    let file = Location::parse(path).map_err(|error| Error::unsupported(error.message).at("an external file"))?;
    file.parent().ok_or_else(|| Error::corrupt(format!("the external path {path:?} names no file")))
}

/// The name on storage of a file that an entry names: that of its external path, if it has one.
pub fn stored_name<'a>(name: &'a str, external_path: Option<&'a str>) -> &'a str {
    external_path.and_then(|path| path.rsplit('/').next()).unwrap_or(name)
}

/// How a changelog entry's name relates to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    /// A file that also holds other buckets' changelogs, and so is larger than its entry says.
    Pack,
    /// A part of a pack, which the same commit lists too.
    Slice,
}

pub fn packing(name: &str) -> Packing {
    match name.strip_prefix("compacted-changelog-").and_then(|rest| rest.split_once('$')) {
        Some((_, numbers)) if numbers.matches('-').count() > 2 => Packing::Slice,
        Some(_) => Packing::Pack,
        None => Packing::Plain,
    }
}

pub struct Bounds<'a> {
    min: Vec<Value>,
    max: Vec<Value>,
    manifest: &'a ManifestMeta,
}

impl Bounds<'_> {
    /// False only where the bounds rule the partition out. Bounds that are absent or unreadable rule out nothing.
    pub fn may_hold(&self, partition: &[Value]) -> bool {
        partition.iter().enumerate().all(|(index, value)| match (value, self.min.get(index), self.max.get(index)) {
            (Value::Null, ..) => self.manifest.null_counts.get(index) != Some(&Some(0)),
            // Writers disagree on where NaN and negative zero sort.
            (Value::Float(_), ..) => true,
            (_, Some(Value::Null) | None, _) | (_, _, Some(Value::Null) | None) => true,
            (_, Some(min), Some(max)) => min <= value && value <= max,
        })
    }

    pub fn may_hold_bucket(&self, bucket: i64) -> bool {
        self.manifest.min_bucket.is_none_or(|min| min <= bucket)
            && self.manifest.max_bucket.is_none_or(|max| bucket <= max)
    }
}
