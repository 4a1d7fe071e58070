//! Keeps the partitions that a metastore lists equal to the table's live partitions, or to its tags.
//!
//! Java tells the metastore of some changes and not of others. We compare after every call, which also repairs a crash.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;

use super::{MAIN_BRANCH, Table, format::partition_text::escape_into, metastore::PartitionList, state::State};
use crate::{
    Error, Result,
    error::reason,
    report::{Report, sample},
};

const ATTEMPTS: usize = 8;

/// By their values, with the path below the table's directory.
type Wanted = BTreeMap<Vec<String>, String>;

enum Source {
    Partitions,
    /// With a preview, Java lists a tag before it exists. Then only these, the tags from before the call, may go.
    Tags {
        key: String,
        former: Option<Wanted>,
    },
}

pub(super) struct ListedPartitions {
    /// Under its bare name.
    table: Table,
    source: Source,
}

/// The values in `a=1/b=x%2Fy`, which both Paimon and Hive spell so.
pub(crate) fn partition_values(path: &str) -> Vec<String> {
    let value =
        |part: &str| percent_decode_str(part.split_once('=').unwrap_or_default().1).decode_utf8_lossy().into_owned();
    path.split('/').map(value).collect()
}

impl ListedPartitions {
    /// `None` if the metastore lists none. Call it before the change.
    pub(super) async fn of(table: &Table) -> Result<Option<Self>> {
        let options = &table.main_options;
        let is_partitioned = options.is_on("metastore.partitioned-table")? && !table.schema.partition_keys.is_empty();
        let tag_key = options.get("metastore.tag-to-partition").map(str::trim).filter(|key| !key.is_empty());
        if table.metastore.as_ref().is_none_or(|metastore| metastore.partitions().is_none())
            || !(is_partitioned || tag_key.is_some())
        {
            return Ok(None);
        }
        let table = table.clone().on_branch(MAIN_BRANCH).await?.by_bare_name().await?;
        let source = match tag_key.filter(|_| !is_partitioned) {
            None => Source::Partitions,
            Some(key) => {
                let previews = options
                    .get("metastore.tag-to-partition.preview")
                    .is_some_and(|mode| !mode.trim().eq_ignore_ascii_case("none"));
                Source::Tags {
                    key: key.to_owned(),
                    former: if previews { Some(tags(&table, key).await?) } else { None },
                }
            }
        };
        Ok(Some(Self { table, source }))
    }

    pub(super) async fn reconcile(&self, report: &mut Report) -> Result<()> {
        let Some(list) = self.table.metastore.as_ref().and_then(|metastore| metastore.partitions()) else {
            return Ok(());
        };
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        // A writer lists a partition after its commit, so the metastore is read first. It may also bring one back
        // just as we remove it, so we look again after removing.
        for _ in 0..ATTEMPTS {
            let listed = self.listed(list).await?;
            let wanted = self.wanted().await?;
            let missing: Vec<_> = wanted
                .iter()
                .filter(|(values, _)| !listed.contains(*values))
                .map(|(a, b)| (a.clone(), b.clone()))
                .collect();
            list.add(&missing).await?;
            added.extend(missing.iter().map(|(values, _)| values.join("/")));
            let stale: Vec<_> =
                listed.iter().filter(|values| !wanted.contains_key(*values) && self.may_go(values)).collect();
            for values in &stale {
                // The marker goes first: without its partition, nothing would come back for it.
                if let Some(marker) =
                    done_marker(values).filter(|marker| listed.contains(marker) && !wanted.contains_key(marker))
                {
                    list.remove(&marker).await?;
                }
                list.remove(values).await?;
                removed.push(values.join("/"));
            }
            if stale.is_empty() {
                let changes = [("metastore_partitions_added", added), ("metastore_partitions_dropped", removed)];
                changes
                    .into_iter()
                    .filter(|(_, names)| !names.is_empty())
                    .for_each(|(key, names)| report.detail(key, sample(names)));
                return Ok(());
            }
        }
        Err(Error::conflict("the metastore's partitions kept changing"))
    }

    async fn listed(&self, list: &dyn PartitionList) -> Result<BTreeSet<Vec<String>>> {
        let (keys, listed) = list.list().await?;
        let own = match &self.source {
            Source::Partitions => self.table.schema.partition_keys.join(", "),
            Source::Tags { key, .. } => key.clone(),
        };
        match keys.join(", ") {
            keys if keys == own.to_lowercase() => Ok(listed),
            keys => Err(Error::precondition(
                reason::CATALOG_REFUSED,
                format!("the metastore partitions the table by ({keys}), but its options say ({own})"),
            )
            .advise("Run Paimon's `repair` procedure on it")),
        }
    }

    /// Fails if the call could not keep the metastore in step.
    pub(super) async fn check(&self) -> Result<()> {
        match self.table.metastore.as_ref().and_then(|metastore| metastore.partitions()) {
            Some(list) => self.listed(list).await.map(drop),
            None => Ok(()),
        }
    }

    fn may_go(&self, values: &[String]) -> bool {
        match &self.source {
            Source::Partitions => values.last().is_some_and(|last| !last.ends_with(".done")),
            Source::Tags { former, .. } => former.as_ref().is_none_or(|former| former.contains_key(values)),
        }
    }

    async fn wanted(&self) -> Result<Wanted> {
        if let Source::Tags { key, .. } = &self.source {
            return tags(&self.table, key).await;
        }
        let (layout, mut wanted) = (&self.table.layout, Wanted::new());
        let below = layout.data.relative_to(&self.table.location).map(|path| format!("{path}/")).unwrap_or_default();
        for branch in self.table.branches().await? {
            let table = Table { branch, ..self.table.clone() };
            let Some(latest) = table.latest().await? else { continue };
            for partition in State::of(&table, &latest).await?.partitions(&table).await?.keys() {
                let path = layout.partition_path(partition)?;
                wanted.insert(partition_values(&path), format!("{below}{path}"));
            }
        }
        Ok(wanted)
    }
}

async fn tags(table: &Table, key: &str) -> Result<Wanted> {
    let partition = |(name, _): (String, _)| {
        let mut path = format!("{key}=");
        escape_into(&mut path, &name);
        (vec![name], path)
    };
    Ok(table.tag_files(&table.branch).await?.into_iter().map(partition).collect())
}

/// What `partition.mark-done-action` adds beside a finished partition.
fn done_marker(values: &[String]) -> Option<Vec<String>> {
    let (last, others) = values.split_last()?;
    Some(others.iter().cloned().chain([format!("{last}.done")]).collect())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_path_gives_back_its_values(values in prop::collection::vec("[a%/=+ 2Fé\n]{1,6}", 1..4)) {
            let part = |value: &String| {
                let mut part = "k=".to_owned();
                escape_into(&mut part, value);
                part
            };
            prop_assert_eq!(partition_values(&values.iter().map(part).collect::<Vec<_>>().join("/")), values);
        }
    }
}
