//! What a table's `metadata.iceberg.*` options say about its view.

use crate::{
    Error, Result,
    avro::Codec,
    paimon::{Table, format::options::Options},
    storage::Location,
};

pub(crate) const STORAGE: &str = "metadata.iceberg.storage";
pub(crate) const FORMAT_VERSION: &str = "metadata.iceberg.format-version";
const STORAGE_LOCATION: &str = "metadata.iceberg.storage-location";

/// A catalog outside the storage, which we do not update.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outside {
    /// Points at one metadata file, and so sees edits to that file.
    Hive,
    /// Keeps its own copy of the metadata.
    Rest,
}

impl Outside {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hive => "Hive",
            Self::Rest => "REST",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub directory: Location,
    /// Holds both the table and `directory`: the table's own location, or the warehouse.
    pub anchor: Location,
    pub outside: Option<Outside>,
    pub format_version: i64,
    pub codec: Codec,
    pub legacy_manifest_lists: bool,
    /// How many older metadata files stay after a commit. Unset: all.
    pub previous_versions: Option<i64>,
    pub publishes_vectors: bool,
    /// The level of the files that need no merging. Unset for an append table, which publishes every file.
    pub top_level: Option<i64>,
}

impl Settings {
    /// `None` if the table has no view.
    pub(crate) fn of(table: &Table) -> Result<Option<Self>> {
        let options = table.options();
        let (outside, in_catalog) = match choice(options, STORAGE).as_deref() {
            None | Some("disabled") => return Ok(None),
            Some("table-location") => (None, false),
            Some("hadoop-catalog") => (None, true),
            Some("hive-catalog") => (Some(Outside::Hive), true),
            Some("rest-catalog") => (Some(Outside::Rest), true),
            Some(other) => return Err(unknown(STORAGE, other)),
        };
        let in_catalog = match choice(options, STORAGE_LOCATION).as_deref() {
            None => in_catalog,
            Some("table-location") => false,
            Some("catalog-location") => true,
            Some(other) => return Err(unknown(STORAGE_LOCATION, other)),
        };
        let (anchor, directory) =
            if in_catalog { in_warehouse(table)? } else { (table.location.clone(), table.location.join("metadata")?) };
        let format_version = match options.integer(FORMAT_VERSION)?.unwrap_or(2) {
            version @ (2 | 3) => version.into(),
            other => return Err(unknown(FORMAT_VERSION, &other.to_string())),
        };
        let rotates = options.flag("metadata.iceberg.delete-after-commit.enabled")? != Some(false);
        let previous_versions = options.integer("metadata.iceberg.previous-versions-max")?.unwrap_or(0).max(0);
        let trigger = options.integer("num-sorted-run.compaction-trigger")?.unwrap_or(5);
        let top_level = options.integer("num-levels")?.map_or(trigger.into(), |levels| i64::from(levels) - 1);
        Ok(Some(Self {
            directory,
            anchor,
            outside,
            format_version,
            codec: codec(options),
            legacy_manifest_lists: options.is_on("metadata.iceberg.manifest-legacy-version")?,
            previous_versions: rotates.then_some(previous_versions.into()),
            publishes_vectors: format_version == 3
                && options.is_on("deletion-vectors.enabled")?
                && options.is_on("deletion-vectors.bitmap64")?,
            top_level: (!table.schema.primary_keys.is_empty()).then_some(top_level),
        }))
    }

    pub(crate) fn has_row_ids(&self) -> bool {
        self.format_version >= 3
    }

    /// Whether a commit that adds a file at this level adds it to the view.
    pub(crate) fn publishes_level(&self, level: i64) -> bool {
        self.top_level.is_none_or(|top| if self.publishes_vectors { level > 0 } else { level == top })
    }
}

pub(crate) fn choice(options: &Options, key: &str) -> Option<String> {
    options.get(key).map(|value| value.trim().to_ascii_lowercase())
}

fn unknown(key: &str, value: &str) -> Error {
    Error::unsupported(format!("its option `{key}` is {value:?}, which Paimon 2.1 does not know"))
}

fn in_warehouse(table: &Table) -> Result<(Location, Location)> {
    let database = table.location.parent();
    let name = database.as_ref().and_then(|database| database.name().strip_suffix(".db"));
    let (Some(name), Some(warehouse)) = (name, database.as_ref().and_then(Location::parent)) else {
        return Err(Error::unsupported(format!(
            "its Iceberg metadata belongs beside a `<database>.db` directory, but {} is not in one; \
             set `{STORAGE_LOCATION}` to table-location",
            table.location
        )));
    };
    let directory = warehouse.join("iceberg")?.child(name)?.child(table.location.name())?.join("metadata")?;
    Ok((warehouse, directory))
}

/// Readers take the codec from the file's header, so a name that we do not know needs no refusal.
fn codec(options: &Options) -> Codec {
    match choice(options, "metadata.iceberg.manifest-compression").as_deref() {
        Some("zstd" | "zstandard") => Codec::Zstandard,
        Some("deflate" | "gzip") => Codec::Deflate,
        Some("null" | "none" | "uncompressed") => Codec::Null,
        _ => Codec::Snappy,
    }
}
