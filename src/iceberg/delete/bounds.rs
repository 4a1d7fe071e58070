//! The values of rows that a manifest keeps as the bounds of their file, also once that file is gone.

use ::iceberg::spec::Schema;

use super::RowFilter;
use crate::{
    Result,
    iceberg::{
        Table,
        manifest::{ByField, ContentFile, ManifestFile, Metrics, Spec},
        prune::{Condition, Evidence},
    },
};

/// Whether a row that has the lower bounds of one of these files, or its upper bounds, may match.
pub(super) fn may_match(table: &Table, filter: &dyn RowFilter, files: &[Metrics]) -> Result<bool> {
    let filtered = Schema::builder().with_fields(filter.columns().to_vec()).build()?;
    let spec = Spec::of(&table.metadata, table.metadata.default_partition_spec_id())?;
    let mut sides = files.iter().flat_map(|file| [&file.lower_bounds, &file.upper_bounds]);
    Ok(sides.any(|values| {
        values.iter().any(|(id, _)| filtered.field_by_id(*id).is_some())
            && filter.condition().outcomes(&Evidence::File(table.schema(), &spec, &one_row(values))).some_may_match()
    }))
}

/// Whether the entries of files that a commit removed have the values of a matching row.
pub(super) async fn outlive_their_file(table: &Table, filter: &dyn RowFilter, manifest: &ManifestFile) -> Result<bool> {
    // Otherwise every compaction would seem to bring the rows back.
    if !manifest.has_deleted_files() || !can_judge_values(filter.condition()) {
        return Ok(false);
    }
    let removed = table.entries(manifest).await?.into_iter().filter(|entry| !entry.is_live());
    may_match(table, filter, &removed.map(|entry| entry.file.metrics).collect::<Vec<_>>())
}

fn one_row(values: &ByField<Vec<u8>>) -> ContentFile {
    let none: ByField<i64> = values.iter().map(|(id, _)| (*id, 0)).collect();
    let metrics = Metrics {
        null_counts: none.clone(),
        nan_counts: none,
        lower_bounds: values.clone(),
        upper_bounds: values.clone(),
        ..Metrics::default()
    };
    ContentFile { rows: 1, metrics, ..ContentFile::default() }
}

fn can_judge_values(condition: &Condition) -> bool {
    match condition {
        Condition::Opaque => false,
        Condition::Among(_, keys) => keys.get().is_some(),
        Condition::Not(inner) => !matches!(**inner, Condition::Among(..)) && can_judge_values(inner),
        Condition::And(parts) | Condition::Or(parts) => parts.iter().all(can_judge_values),
        _ => true,
    }
}
