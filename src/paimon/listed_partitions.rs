//! Keeps the partitions that a metastore lists equal to the table's live partitions, or to its tags.
//!
//! Java tells the metastore of some changes and not of others. We compare after every call, which also repairs a crash.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;

use super::{
    MAIN_BRANCH, Table, format::partition_text::escape_into, metastore::PartitionList, roots::Root, state::State,
};
use crate::{
    Error, Result,
    error::reason,
    report::{Report, sample},
};

const ATTEMPTS: usize = 8;
/// For this long a writer remembers that it has listed a partition, and would not list it again when it refills it.
const WRITER_MEMORY_MILLIS: i64 = 30 * 60_000;

/// By their values, with the path below the table's directory.
type Wanted = BTreeMap<Vec<String>, String>;

enum Source {
    Partitions {
        /// Beside a running writer, only these may go: those that were live before the call.
        former: Option<Wanted>,
    },
    Tags {
        key: String,
        /// The tags from before the call.
        former: Wanted,
        /// Those of other branches, which Java lists too. Unset with a preview, for which it lists a coming tag.
        spared: Option<Wanted>,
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
    pub(super) async fn of(table: &Table, now: i64) -> Result<Option<Self>> {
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
            None => Source::Partitions { former: None },
            Some(key) => {
                let previews = options
                    .get("metastore.tag-to-partition.preview")
                    .is_some_and(|mode| !mode.trim().eq_ignore_ascii_case("none"));
                let mut spared = Wanted::new();
                for branch in table.branches().await? {
                    spared.extend(tags(&Table { branch, ..table.clone() }, key).await?);
                }
                Source::Tags {
                    key: key.to_owned(),
                    former: tags(&table, key).await?,
                    spared: (!previews).then_some(spared),
                }
            }
        };
        let mut listed = Self { table, source };
        let is_running = |latest: Root| {
            let is_ours = latest.snapshot.writer_version.as_ref().is_some_and(|writer| writer.starts_with("lakeside"));
            !is_ours && now.saturating_sub(latest.snapshot.time_millis) < WRITER_MEMORY_MILLIS
        };
        if is_partitioned && listed.table.latest().await?.is_some_and(is_running) {
            listed.source = Source::Partitions { former: listed.wanted().await? };
        }
        Ok(Some(listed))
    }

    /// A dry run shows only what differs already.
    pub(super) async fn reconcile(&self, is_dry_run: bool, report: &mut Report) -> Result<()> {
        let Some(list) = self.list() else { return Ok(()) };
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        // A writer lists a partition after its commit, so the metastore is read first. It may also bring one back
        // just as we remove it, so we look again after removing.
        for _ in 0..ATTEMPTS {
            let listed = self.listed(list).await?;
            let Some(wanted) = self.wanted().await? else { return Ok(()) };
            let missing: Vec<_> = wanted.clone().into_iter().filter(|(values, _)| !listed.contains(values)).collect();
            let stale: Vec<_> =
                listed.iter().filter(|values| !wanted.contains_key(*values) && self.may_go(values)).collect();
            if !is_dry_run {
                list.add(&missing).await?;
                // A marker goes first: without its partition, nothing would come back for it.
                let markers = stale.iter().filter_map(|values| done_marker(values));
                let markers: Vec<_> =
                    markers.filter(|marker| listed.contains(marker) && !wanted.contains_key(marker)).collect();
                for values in markers.iter().chain(stale.iter().copied()) {
                    list.remove(values).await?;
                }
            }
            added.extend(missing.iter().map(|(values, _)| values.join("/")));
            removed.extend(stale.iter().map(|values| values.join("/")));
            if stale.is_empty() || is_dry_run {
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

    fn list(&self) -> Option<&dyn PartitionList> {
        self.table.metastore.as_ref()?.partitions()
    }

    async fn listed(&self, list: &dyn PartitionList) -> Result<BTreeSet<Vec<String>>> {
        let (keys, listed) = list.list().await?;
        let own = match &self.source {
            Source::Partitions { .. } => self.table.schema.partition_keys.join(", "),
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
        let Some(list) = self.list() else { return Ok(()) };
        let listed = self.listed(list).await?;
        if !matches!(self.source, Source::Partitions { .. }) || !self.table.layout.depends_on_zone() {
            return Ok(());
        }
        // In another zone every partition has another name, and the live ones would all look stale.
        for path in self
            .wanted()
            .await?
            .unwrap_or_default()
            .into_iter()
            .filter(|(values, _)| !listed.contains(values))
            .map(|(_, path)| path)
        {
            if self.table.storage.list(&self.table.location.join(&path)?).await?.directories.is_empty() {
                return Err(Error::invalid(format!("neither the metastore nor the table has a partition {path}"))
                    .advise("Make the call in the time zone of the table's writers"));
            }
        }
        Ok(())
    }

    fn may_go(&self, values: &[String]) -> bool {
        match &self.source {
            Source::Partitions { former: Some(former) } => former.contains_key(values),
            Source::Partitions { former: None } => values.last().is_some_and(|last| !last.ends_with(".done")),
            Source::Tags { former, spared, .. } => {
                former.contains_key(values) || spared.as_ref().is_some_and(|spared| !spared.contains_key(values))
            }
        }
    }

    /// `None` if no branch has a snapshot, as while the table is being copied back.
    async fn wanted(&self) -> Result<Option<Wanted>> {
        if let Source::Tags { key, .. } = &self.source {
            return tags(&self.table, key).await.map(Some);
        }
        let (layout, mut wanted) = (&self.table.layout, None::<Wanted>);
        let below = layout.data.relative_to(&self.table.location).map(|path| format!("{path}/")).unwrap_or_default();
        for branch in self.table.branches().await? {
            let table = Table { branch, ..self.table.clone() };
            let Some(latest) = table.latest().await? else { continue };
            let wanted = wanted.get_or_insert_default();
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
