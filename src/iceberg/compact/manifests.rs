//! `rewrite_manifests`: lists the live files of one partition spec anew, in few manifests and in the order of partitions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    pin::pin,
};

use ::iceberg::spec::{FormatVersion, Operation};
use futures::TryStreamExt;

use crate::{
    Error, Result,
    byte_progress::ByteProgress,
    error::did_you_mean,
    iceberg::{
        Change, Table,
        manifest::{Entry, ManifestContentType, ManifestFile, ManifestStatus, Spec, manifest_is_counted},
        publish::{Proposal, commit},
        snapshot::{SnapshotWriter, new_snapshot_id},
        staging::Staging,
        summary::summarize,
    },
    invocation::Invocation,
    memory::{MEGABYTE, budget},
};

/// The property of a snapshot by which the next call knows that its manifests are in order.
const SORTED_BY: &str = "lakeside.manifests-sorted-by";
/// How much larger entries are in memory than in a manifest, at most.
const EXPANSION: u64 = 64;

#[derive(Default)]
pub(crate) struct Rewritten {
    pub planned_on: Option<i64>,
    pub replaced: Vec<ManifestFile>,
    pub added: usize,
    pub snapshot_id: Option<i64>,
}

pub(crate) async fn rewrite_manifests(
    table: Table,
    spec_id: Option<i32>,
    sort_by: &[&str],
    call: &Invocation,
) -> Result<Rewritten> {
    table.check_rewritable()?;
    let spec_id = spec_id.unwrap_or(table.metadata.default_partition_spec_id());
    if table.metadata.partition_spec_by_id(spec_id).is_none() {
        return Err(Error::invalid(format!("spec_id is {spec_id}, and the table has no such partition spec")));
    }
    let spec = Spec::of(&table.metadata, spec_id)?;
    let names = || spec.fields.iter().map(|field| field.name.as_str());
    let position = |wanted: &&str| {
        let unknown = || {
            Error::invalid(format!(
                "sort_by: the spec has no partition field {wanted:?}{}",
                did_you_mean(wanted, names())
            ))
        };
        names().position(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(unknown)
    };
    let mut rewrite = ManifestRewrite {
        sort_by: sort_by.iter().map(position).chain((0..spec.fields.len()).map(Ok)).collect::<Result<_>>()?,
        snapshot: SnapshotWriter::new(&table, new_snapshot_id(&table), Staging::new(&table)),
        target: table.metadata.property("commit.manifest.target-size-bytes")?.unwrap_or(8 * MEGABYTE),
        written: Vec::new(),
        written_for: table.metadata.format_version(),
        outcome: Rewritten::default(),
        spec_id,
        call,
    };
    commit(table, call, &mut rewrite).await?;
    rewrite.snapshot.clean_up(rewrite.outcome.snapshot_id.is_some()).await;
    Ok(rewrite.outcome)
}

struct ManifestRewrite<'a> {
    call: &'a Invocation,
    spec_id: i32,
    /// The size of a manifest.
    target: u64,
    /// Positions among the spec's fields.
    sort_by: Vec<usize>,
    snapshot: SnapshotWriter,
    /// They stand for the replaced ones.
    written: Vec<ManifestFile>,
    written_for: FormatVersion,
    outcome: Rewritten,
}

fn live_files(manifests: &[ManifestFile]) -> u64 {
    manifests
        .iter()
        .flat_map(|manifest| [manifest.added_files_count, manifest.existing_files_count])
        .flatten()
        .map(u64::from)
        .sum()
}

fn bytes(manifests: &[ManifestFile]) -> u64 {
    manifests.iter().map(|manifest| manifest.manifest_length.unsigned_abs()).fold(0, u64::saturating_add)
}

impl ManifestRewrite<'_> {
    fn layout(&self) -> String {
        format!("spec {}, fields {:?}, {} bytes", self.spec_id, self.sort_by, self.target)
    }

    /// Those to replace, and by how many, for data and for deletes.
    fn choose(&self, table: &Table, manifests: &[ManifestFile]) -> Vec<(Vec<ManifestFile>, usize)> {
        let mut chosen = Vec::new();
        for content in [ManifestContentType::Data, ManifestContentType::Deletes] {
            let is_concerned =
                |manifest: &&ManifestFile| manifest.content == content && manifest.partition_spec_id == self.spec_id;
            let old: Vec<_> = manifests.iter().filter(is_concerned).cloned().collect();
            let count = bytes(&old).div_ceil(self.target.max(1)) as usize;
            let writers: HashSet<i64> = old.iter().map(|manifest| manifest.added_snapshot_id).collect();
            let is_ours = |id: &i64| {
                let snapshot = table.metadata.snapshot_by_id(*id);
                snapshot.is_some_and(|snapshot| {
                    snapshot.summary().additional_properties.get(SORTED_BY) == Some(&self.layout())
                })
            };
            if !(old.is_empty() || (old.len(), count) == (1, 1) || (writers.len() == 1 && writers.iter().all(is_ours)))
            {
                chosen.push((old, count));
            }
        }
        chosen
    }

    /// For each new manifest, which entries of which old ones it gets.
    async fn distribute(&self, table: &Table, old: &[ManifestFile], count: usize) -> Result<Vec<Vec<(usize, usize)>>> {
        let (mut by_key, mut read, mut manifest) =
            (BTreeMap::<_, Vec<_>>::new(), pin!(table.read_manifests(old.to_vec())), 0);
        let (stage, progress) = ("reading manifests", ByteProgress::current());
        self.call.control.begin(stage, old.len());
        progress.begin(stage, bytes(old));
        while let Some((listed, entries)) = read.try_next().await? {
            self.call.control.checkpoint()?;
            for (position, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.is_live()) {
                let key: Vec<_> =
                    self.sort_by.iter().map(|field| entry.file.partition.values.get(*field).cloned()).collect();
                by_key.entry(key).or_default().push((manifest, position));
            }
            manifest += 1;
            self.call.control.advance(1);
            progress.advance(listed.manifest_length.unsigned_abs());
        }
        let places: Vec<_> = by_key.into_values().flatten().collect();
        Ok(places.chunks(places.len().div_ceil(count.max(1)).max(1)).map(<[_]>::to_vec).collect())
    }

    /// As many new manifests at a time as memory allows. Each round reads the old ones that it needs.
    async fn write(
        &self,
        table: &Table,
        old: &[ManifestFile],
        shares: &[Vec<(usize, usize)>],
    ) -> Result<Vec<ManifestFile>> {
        let (spec, control) = (table.spec_as_stored(self.spec_id, old).await?, &self.call.control);
        let per_share = (bytes(old).saturating_mul(EXPANSION) / shares.len().max(1) as u64).max(1);
        let mut written = Vec::new();
        control.begin("writing manifests", shares.len());
        for round in shares.chunks((budget().work.size() / 2 / per_share).max(1) as usize) {
            let _memory = budget().work.reserve(per_share.saturating_mul(round.len() as u64), control).await?;
            let wanted: HashSet<_> = round.iter().flatten().collect();
            let needed: BTreeSet<usize> = wanted.iter().map(|(manifest, _)| *manifest).collect();
            let mut read =
                pin!(table.read_manifests(needed.iter().filter_map(|manifest| old.get(*manifest).cloned()).collect()));
            let mut entries: HashMap<(usize, usize), Entry> = HashMap::new();
            for manifest in needed {
                control.checkpoint()?;
                let all = read.try_next().await?.map(|(_, entries)| entries).unwrap_or_default();
                let placed = all.into_iter().enumerate().map(|(position, entry)| ((manifest, position), entry));
                entries.extend(placed.filter(|(place, _)| wanted.contains(place)));
            }
            for share in round {
                let existing = share
                    .iter()
                    .filter_map(|place| entries.remove(place))
                    .map(|entry| Entry { status: ManifestStatus::Existing, ..entry });
                written.extend(self.snapshot.write_manifests(table, &spec, existing.collect()).await?);
                control.advance(1);
            }
        }
        let (found, new) = (shares.iter().map(Vec::len).sum::<usize>() as u64, live_files(&written));
        let listed = if old.iter().all(manifest_is_counted) { live_files(old) } else { found };
        if new != found || new != listed {
            return Err(Error::corrupt(format!(
                "the manifests to replace list {listed} files, but the new ones {new}"
            )));
        }
        Ok(written)
    }
}

impl Proposal for ManifestRewrite<'_> {
    async fn prepare(&mut self, table: &Table) -> Result<Option<Change>> {
        self.snapshot.check_not_landed(table)?;
        (self.outcome.planned_on, self.outcome.snapshot_id) = (table.head_id()?, None);
        let mut manifests = match table.head()? {
            Some(head) => table.manifests(head).await?,
            None => Vec::new(),
        };
        // With row ids that were handed out meanwhile, a manifest is no longer the one that was read.
        let key = |manifest: &ManifestFile| (manifest.manifest_path.clone(), manifest.first_row_id);
        let live: HashSet<_> = manifests.iter().map(key).collect();
        // Entries of version 1 have no sequence numbers, and would inherit none in a later one.
        let is_upgraded = std::mem::replace(&mut self.written_for, table.metadata.format_version())
            != table.metadata.format_version();
        if is_upgraded
            || self.outcome.replaced.is_empty()
            || !self.outcome.replaced.iter().all(|old| live.contains(&key(old)))
        {
            (self.written, self.outcome.replaced, self.outcome.added) = Default::default();
            for (old, count) in self.choose(table, &manifests) {
                let shares = self.distribute(table, &old, count).await?;
                if self.call.dry_run {
                    self.outcome.added += shares.len();
                } else {
                    let written = self.write(table, &old, &shares).await?;
                    self.outcome.added += written.len();
                    self.written.extend(written);
                }
                self.outcome.replaced.extend(old);
            }
        }
        if self.call.dry_run || self.outcome.replaced.is_empty() {
            return Ok(None);
        }
        let replaced: HashSet<_> = self.outcome.replaced.iter().map(key).collect();
        manifests.retain(|manifest| !replaced.contains(&key(manifest)));
        let mut summary = summarize(table.head()?.map(AsRef::as_ref), &[], &[]);
        let properties = [
            ("manifests-created", self.written.len().to_string()),
            ("manifests-kept", manifests.len().to_string()),
            ("manifests-replaced", replaced.len().to_string()),
            ("entries-processed", live_files(&self.written).to_string()),
            (SORTED_BY, self.layout()),
        ];
        summary.additional_properties.extend(properties.map(|(name, value)| (name.to_owned(), value)));
        summary.operation = Operation::Replace;
        let kept = self.snapshot.counted(table, manifests).await?;
        let change =
            self.snapshot.write_list(table, [self.written.clone(), kept].concat(), summary, self.call.now()).await?;
        self.outcome.snapshot_id = Some(self.snapshot.id);
        Ok(Some(change))
    }

    async fn abandon(&mut self) {
        self.snapshot.clean_up(false).await;
    }
}
