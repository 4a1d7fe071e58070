//! From a manifest's bytes to its entries. The numbers are the field ids of the Iceberg specification.

use ::iceberg::spec::UNASSIGNED_SEQUENCE_NUMBER;

use super::{
    ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, ManifestStatus, Metrics, Partition, Spec,
    avro::{List, Record},
    stored::{StoredField, read_entries},
};
use crate::{Error, Result};

pub fn decode_manifest(bytes: &[u8], manifest: &ManifestFile, spec: &Spec) -> Result<Vec<Entry>> {
    decode(bytes, manifest, Some(spec))
}

/// The entries without their partition values and statistics.
pub(super) fn decode_paths(bytes: &[u8], manifest: &ManifestFile) -> Result<Vec<Entry>> {
    decode(bytes, manifest, None)
}

fn decode(bytes: &[u8], manifest: &ManifestFile, spec: Option<&Spec>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let keep = |entry| {
        entries.push(entry);
        Ok(())
    };
    each_entry(bytes, manifest, spec, keep).map(|()| entries)
}

/// Without a spec, the entries have no partition values and no statistics. After an error they may not be all.
pub(crate) fn each_entry(
    bytes: &[u8],
    manifest: &ManifestFile,
    spec: Option<&Spec>,
    mut visit: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let mut live = 0;
    let mut next_row_id = manifest.first_row_id.filter(|_| manifest.content == ManifestContentType::Data);
    read_entries(bytes, Some(manifest), |record, stored| {
        let status = ManifestStatus::try_from(record.required::<i32>(0)?)?;
        let inherited = Some(manifest.sequence_number).filter(|number| status == ManifestStatus::Added || *number == 0);
        let sequence_number = match record.optional(3)?.or(inherited) {
            Some(number) => number,
            None if status == ManifestStatus::Deleted || spec.is_none() => UNASSIGNED_SEQUENCE_NUMBER,
            None => return Err(Error::corrupt("an existing file has no sequence number")),
        };
        let mut file = match spec {
            Some(spec) => decode_file(record.record(2)?, spec, stored)?,
            None => decode_path(record.record(2)?, manifest.partition_spec_id)?,
        };
        let is_misplaced = (file.content == DataContentType::Data) != (manifest.content == ManifestContentType::Data);
        if is_misplaced && spec.is_some() && status != ManifestStatus::Deleted {
            return Err(Error::corrupt(format!("{} does not belong in a manifest of {}", file.path, manifest.content)));
        }
        match &mut next_row_id {
            Some(next) if status != ManifestStatus::Deleted && file.first_row_id.is_none() => {
                file.first_row_id = i64::try_from(*next).ok();
                *next = next.saturating_add(file.rows);
            }
            Some(_) => {}
            None => file.first_row_id = None,
        }
        live += u64::from(status != ManifestStatus::Deleted);
        visit(Entry {
            status,
            snapshot_id: record.optional(1)?.unwrap_or(manifest.added_snapshot_id),
            sequence_number,
            file_sequence_number: record.optional(4)?.or(inherited),
            file,
        })
    })?;
    // A file that ends between two blocks is sound Avro, and only the list can tell that entries are missing.
    let listed = manifest.added_files_count.zip(manifest.existing_files_count);
    if listed.is_some_and(|(added, existing)| live < u64::from(added) + u64::from(existing)) {
        return Err(Error::corrupt("the manifest has fewer entries than its manifest list counts"));
    }
    Ok(())
}

/// The bounds of each file in a manifest that no list describes. A manifest list has none.
pub(crate) fn decode_bounds(bytes: &[u8]) -> Result<Vec<Metrics>> {
    let read = read_entries(bytes, None, |record, _| {
        if !record.has(2) {
            return Ok(Metrics::default());
        }
        let file = record.record(2)?;
        let (lower_bounds, upper_bounds) = (file.pairs(125, 126)?, file.pairs(128, 129)?);
        Ok(Metrics { lower_bounds, upper_bounds, ..Metrics::default() })
    });
    Ok(read?.0)
}

fn decode_path(record: &Record<'_>, spec_id: i32) -> Result<ContentFile> {
    Ok(ContentFile {
        content: DataContentType::try_from(record.optional::<i32>(134)?.unwrap_or(0))?,
        path: record.required(100)?,
        format: record.required::<String>(101)?.to_ascii_uppercase(),
        partition: Partition { spec_id, values: Vec::new() },
        // Early imports of Avro files counted -1 rows.
        rows: record.required::<i64>(103)?.try_into().unwrap_or(0),
        size: record.required(104)?,
        ..ContentFile::default()
    })
}

fn decode_file(record: &Record<'_>, spec: &Spec, stored: &[StoredField]) -> Result<ContentFile> {
    let is_uncounted = record.required::<i64>(103)? < 0;
    let file = decode_path(record, spec.declared.spec_id())?;
    if is_uncounted {
        let message = format!("{} was imported without a count of its rows", file.path);
        return Err(Error::unsupported(message).advise("Rewrite it with Spark's rewrite_data_files"));
    }
    Ok(ContentFile {
        partition: spec.read(record, stored)?,
        metrics: Metrics {
            column_sizes: record.pairs(108, 117)?,
            value_counts: record.pairs(109, 119)?,
            null_counts: record.pairs(110, 121)?,
            nan_counts: record.pairs(137, 138)?,
            lower_bounds: record.pairs(125, 126)?,
            upper_bounds: record.pairs(128, 129)?,
        },
        key_metadata: record.optional(131)?,
        split_offsets: record.optional(132)?.map_or_else(Vec::new, |List(offsets)| offsets),
        equality_ids: record.optional(135)?.map_or_else(Vec::new, |List(ids)| ids),
        sort_order_id: record.optional(140)?,
        first_row_id: record.optional(142)?,
        referenced_data_file: record.optional(143)?,
        content_offset: record.optional(144)?,
        content_size: record.optional(145)?,
        ..file
    })
}
