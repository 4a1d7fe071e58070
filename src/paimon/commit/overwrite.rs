//! The commit that drops some partitions, or all.

use std::{collections::BTreeSet, sync::Arc};

use futures::TryStreamExt;
use serde::Deserialize;

use super::{
    Draft,
    draft::{Base, Builder},
    manifests::{copy_live, rows},
};
use crate::{
    Result,
    invocation::Invocation,
    paimon::{
        Table,
        format::{index_manifest, layout::POSTPONE_BUCKET, snapshot::Snapshot},
        roots::Root,
        state::State,
    },
};

const MAX_SEQUENCE_NUMBER: &str = "sequence.generation.max-sequence-number";

#[derive(Debug, Clone)]
pub enum Dropped {
    Everything,
    /// By their bytes: the text of an empty value is the same as that of NULL.
    Partitions(Arc<BTreeSet<Vec<u8>>>),
}

impl Dropped {
    fn includes(&self, partition: &[u8]) -> bool {
        match self {
            Self::Everything => true,
            Self::Partitions(partitions) => partitions.contains(partition),
        }
    }
}

/// A DELETE for each of the parent's live files in the dropped partitions.
pub async fn overwrite(table: &Table, parent: Option<&Root>, dropped: &Dropped, call: &Invocation) -> Result<Draft> {
    let mut builder = Builder::new(table, parent);
    let uuid = uuid::Uuid::new_v4();
    let mut fields = Snapshot {
        schema_id: table.schema.id,
        // A user of its own, so that no retry mistakes another call's commit for this one.
        commit_user: table
            .options()
            .get("commit.user-prefix")
            .map_or(uuid.to_string(), |prefix| format!("{prefix}_{uuid}")),
        total_record_count: Some(0),
        delta_record_count: Some(0),
        next_row_id: Some(0),
        operation: matches!(dropped, Dropped::Everything).then(|| "TRUNCATE".to_owned()),
        ..Snapshot::default()
    };
    let Some(parent) = parent else { return builder.finish(Base::Inherited, Vec::new(), fields, call).await };

    let whole = State::of(table, parent).await?;
    let state = match dropped {
        Dropped::Everything => whole.clone(),
        Dropped::Partitions(partitions) => {
            let values =
                partitions.iter().map(|partition| table.layout.partition(partition)).collect::<Result<Vec<_>>>()?;
            whole.only(|meta| {
                let bounds = table.layout.bounds(meta);
                values.iter().any(|partition| bounds.may_hold(partition))
            })
        }
    };
    // As in Java, files that still await their bucket stay, unless the whole table postpones.
    let postpones = table.options().integer("bucket")?.map(i64::from) == Some(POSTPONE_BUCKET);
    let chosen = dropped.clone();
    let deleted = state.deleted(table).await?;
    let deletes = copy_live(table, (&state, &deleted), false, move |entry| {
        chosen.includes(entry.partition) && (entry.bucket >= 0 || postpones)
    })
    .await?;

    let before = match parent.snapshot.total_record_count {
        Some(count) => count,
        None => whole.partitions(table).await?.values().fold(0i64, |sum, totals| sum.saturating_add(totals.rows)),
    };
    fields.delta_record_count = Some(rows(&deletes).saturating_neg());
    fields.total_record_count = Some(before.saturating_sub(rows(&deletes)));
    fields.watermark = parent.snapshot.watermark;
    fields.next_row_id = parent.snapshot.next_row_id.or(fields.next_row_id);
    fields.index_manifest = remaining_indexes(table, parent, dropped, &mut builder).await?;
    fields.statistics = inherited_statistics(table, parent).await?;
    fields.properties =
        sequence_number(table, &whole).await?.map(|number| [(MAX_SEQUENCE_NUMBER.to_owned(), Some(number))].into());
    builder.finish(Base::Inherited, deletes, fields, call).await
}

/// The parent's index manifest if it loses nothing, or else a new one without the dropped partitions.
async fn remaining_indexes(
    table: &Table,
    parent: &Root,
    dropped: &Dropped,
    builder: &mut Builder<'_>,
) -> Result<Option<String>> {
    let Some(name) = &parent.snapshot.index_manifest else { return Ok(None) };
    let dropped = dropped.clone();
    let rewritten = table.decode_metadata(name, None, move |file, _| {
        let mut kept: Vec<Vec<u8>> = Vec::new();
        let total = index_manifest::each_entry(file, |entry| {
            kept.extend((!dropped.includes(entry.partition)).then(|| entry.raw.to_vec()));
            Ok(())
        })?;
        if kept.len() as u64 == total {
            return Ok(None);
        }
        let blocks = kept.chunks(256).map(|records| file.encoding.block(records.len() as u64, records.concat()));
        Ok(Some(file.encoding.frame(&blocks.collect::<Result<Vec<_>>>()?)))
    });
    match rewritten.await? {
        Some(Some(bytes)) => Ok(Some(builder.add("index-manifest", bytes))),
        Some(None) => Ok(Some(name.clone())),
        None => Err(table.lacking(parent, name).await),
    }
}

/// Statistics carry over only while they describe the newest schema.
async fn inherited_statistics(table: &Table, parent: &Root) -> Result<Option<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Statistics {
        schema_id: i64,
    }
    let Some(name) = &parent.snapshot.statistics else { return Ok(None) };
    let json = table.storage.read(&table.layout.statistics.child(name)?).await?;
    let statistics = json.and_then(|json| serde_json::from_slice::<Statistics>(&json).ok());
    Ok(statistics.filter(|statistics| statistics.schema_id == table.schema.id).map(|_| name.clone()))
}

/// Where writers take their first sequence number from the snapshot, it must not fall back.
async fn sequence_number(table: &Table, parent: &State) -> Result<Option<String>> {
    if !table.options().get("write.sequence-number-init-mode").is_some_and(|mode| mode.eq_ignore_ascii_case("snapshot"))
    {
        return Ok(None);
    }
    if let Some(number) = parent.root.snapshot.property(MAX_SEQUENCE_NUMBER) {
        return Ok(Some(number.to_owned()));
    }
    let maxima = parent.fold(table, |max: &mut Option<i64>, entry| {
        *max = (*max).max(Some(entry.max_sequence_number).filter(|_| entry.added));
        Ok(())
    });
    Ok(maxima.try_collect::<Vec<_>>().await?.into_iter().flatten().max().map(|number| number.to_string()))
}
