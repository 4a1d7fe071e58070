//! `rewrite_position_delete_files`: merges small position delete files, drops the positions of files that are gone, and
//! on version 3 turns them into deletion vectors.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use ::iceberg::spec::FormatVersion;

use super::{
    Tally,
    commits::{self, InCommits},
    equality_deletes::{by_partition, estimate},
    groups::{Candidate, bytes},
    options::{Grouping, Options, Sizes},
    tally::partition_name,
};
use crate::{
    Error, Result,
    byte_progress::ByteProgress,
    error::reason,
    iceberg::{
        Table,
        data::{Positions, Reader, WriteSettings, read_position_deletes, write_partition_deletes},
        manifest::{ContentFile, DataContentType, Partition, Spec},
        prune::{Condition, Evidence},
        rewrite::{Done, Kind, Masks, Performer, Rewrite, Task, Workers, reading_cost},
        scan::{Listed, Scan, ScanFile, Scanner, referenced_path},
        snapshot::Edit,
        staging::Staging,
    },
    invocation::Invocation,
    report::Report,
};

const READING: &str = "reading delete files";

pub(crate) async fn rewrite_position_deletes(
    table: Table,
    options: &str,
    filter: Option<&str>,
    call: &Invocation,
) -> Result<Tally> {
    table.check_rewritable()?;
    let mut options = Options::parse(options)?;
    let grouping = Grouping::take(&mut options, Sizes::of_delete_files(&table.metadata)?)?;
    options.finish("rewrite_position_delete_files")?;
    let per_partition = match table.metadata.property::<String>("write.delete.granularity")?.as_deref() {
        None | Some("file") => false,
        Some("partition") => true,
        Some(other) => {
            return Err(Error::precondition(
                reason::BAD_PROPERTY,
                format!("write.delete.granularity is {other:?}, not file or partition"),
            ));
        }
    };
    let workers = grouping.workers(&table, &call.control);
    let mut merge = Merge {
        condition: super::condition(&table, filter, call).await?,
        scanner: Scanner::for_compaction(&table, &Condition::Constant(Some(true))),
        scan: Scan::default(),
        commits: None,
        read: HashMap::new(),
        masks: Masks::default(),
        others: Vec::new(),
        tally: Tally::default(),
        workers: workers.clone(),
        dry_run: call.dry_run,
        grouping,
        per_partition,
    };
    commits::run(table, call, &workers, &mut merge).await
}

struct Merge {
    grouping: Grouping,
    condition: Condition,
    per_partition: bool,
    dry_run: bool,
    scanner: Scanner,
    scan: Scan,
    /// The partitions of this commit and of the later ones.
    commits: Option<VecDeque<Vec<Partition>>>,
    /// The positions in each delete file, by data file.
    read: HashMap<String, HashMap<String, Positions>>,
    masks: Masks,
    /// New files that name several data files, or a dry run's estimates.
    others: Vec<ContentFile>,
    tally: Tally,
    workers: Workers,
}

impl Candidate for &Listed {
    fn size(&self) -> u64 {
        self.entry.file.size
    }
}

fn is_position_file(file: &ContentFile) -> bool {
    file.content == DataContentType::PositionDeletes && !file.is_deletion_vector()
}

/// For each partition, the files to rewrite.
fn choose<'a>(
    table: &Table,
    scanner: &'a Scanner,
    scan: &Scan,
    grouping: &Grouping,
    per_partition: bool,
) -> Result<BTreeMap<&'a Partition, Vec<&'a Listed>>> {
    let (live, mut partitions) = (scan.by_path()?, BTreeMap::<_, Vec<_>>::new());
    for delete in scanner.deletes().filter(|delete| is_position_file(&delete.entry.file)) {
        partitions.entry(&delete.entry.file.partition).or_default().push(delete);
    }
    let is_alone = |delete: &&Listed| {
        referenced_path(&delete.entry.file)
            .and_then(|path| live.get(path))
            .is_some_and(|data| data.own_deletes.len() == 1)
    };
    for files in partitions.values_mut() {
        files.sort_by_key(|delete| (delete.entry.sequence_number, &delete.entry.file.path));
        let chosen = grouping.groups(files.iter().copied()).concat();
        if table.metadata.format_version() == FormatVersion::V3 {
            // A vector overrides every position delete file of its data file, so they go together.
            files.retain(|_| !chosen.is_empty());
        } else {
            let comes_out_the_same = !per_partition && !grouping.rewrite_all && chosen.iter().all(is_alone);
            *files = if comes_out_the_same { Vec::new() } else { chosen };
        }
    }
    partitions.retain(|_, files| !files.is_empty());
    Ok(partitions)
}

impl Rewrite for Merge {
    const STAGE: &'static str = "rewriting delete files";

    fn result(&self, snapshot_id: i64) -> Report {
        self.tally.brief(&self.tally.of_delete_files(), snapshot_id)
    }

    fn commits_once(&self) -> bool {
        self.grouping.max_commits.is_none()
    }

    async fn look(&mut self, table: &Table, _: &mut Done) -> Result<()> {
        self.scan = self.scanner.scan(table).await?;
        if self.commits.is_none() {
            let mut groups = Vec::new();
            for (partition, files) in choose(table, &self.scanner, &self.scan, &self.grouping, self.per_partition)? {
                let (spec, any) = (
                    Spec::of(&table.metadata, partition.spec_id)?,
                    ContentFile { partition: partition.clone(), rows: 1, ..ContentFile::default() },
                );
                groups.extend(
                    self.condition
                        .outcomes(&Evidence::File(table.schema(), &spec, &any))
                        .some_may_match()
                        .then_some(files),
                );
            }
            self.grouping.sort(&mut groups);
            let partitions: Vec<_> =
                groups.iter().filter_map(|files| Some(files.first()?.entry.file.partition.clone())).collect();
            let per_commit =
                if self.dry_run { partitions.len() } else { self.grouping.groups_per_commit(partitions.len()) };
            self.commits = Some(partitions.chunks(per_commit.max(1)).map(<[_]>::to_vec).collect());
        }
        Ok(())
    }

    /// Delete files are small, so the work is not worth spreading.
    async fn missing(&mut self, _: &Table, _: &Done) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>> {
        Ok(Vec::new())
    }

    async fn performer(&mut self, _: &Table, _: &[Task], _: Option<Staging>) -> Result<Arc<dyn Performer>> {
        Err(Error::internal("rewrite_position_delete_files has no tasks"))
    }

    async fn edit<'a>(&'a mut self, table: &Table, _: &'a Done, staging: Option<&Staging>) -> Result<Option<Edit<'a>>> {
        let as_vectors = table.metadata.format_version() == FormatVersion::V3;
        let mut all = choose(table, &self.scanner, &self.scan, &self.grouping, self.per_partition)?;
        let partitions = self.commits.iter().filter_map(VecDeque::front).flatten();
        let mut chosen: BTreeMap<_, _> = partitions.filter_map(|partition| all.remove_entry(partition)).collect();
        if !chosen.is_empty() && !as_vectors {
            WriteSettings::for_deletes(&table.metadata)?;
        }

        let (reader, mut reads, mut failures) = (Reader::new(table)?, Vec::new(), Vec::new());
        let all = chosen.values().flatten().map(|delete| &delete.entry.file);
        let unread: Vec<_> = all.filter(|file| !self.read.contains_key(&file.path)).collect();
        ByteProgress::current().begin(READING, unread.iter().map(|file| file.size).fold(0, u64::saturating_add));
        for delete in unread {
            let (reader, delete) = (reader.clone(), delete.without_metrics());
            reads.push((reading_cost(&delete), async move {
                let read = Box::pin(read_position_deletes(&reader, &delete)).await;
                ByteProgress::current().advance(delete.size);
                Ok((read, delete))
            }));
        }
        for (read, delete) in self.workers.run(READING, reads).await? {
            match read {
                Ok(by_path) => drop(self.read.insert(delete.path, by_path)),
                Err(error) if self.grouping.max_commits.is_none() => return Err(error),
                Err(error) => failures
                    .extend(chosen.remove(&delete.partition).map(|files| (delete.partition, files.len(), error))),
            }
        }

        // Each new file takes the highest sequence number of those that it replaces.
        let (live, mut wanted, mut numbers) =
            (self.scan.by_path()?, BTreeMap::<_, BTreeMap<&str, Positions>>::new(), HashMap::new());
        for delete in chosen.values().flatten().map(|delete| &delete.entry) {
            for (path, positions) in self.read.get(&delete.file.path).into_iter().flatten() {
                let applies = |data: &&&Arc<ScanFile>| {
                    let is_overridden = data.own_deletes.iter().any(|own| own.entry.file.is_deletion_vector());
                    let is_named = referenced_path(&delete.file)
                        .map_or(data.file().partition == delete.file.partition, |only| only == path);
                    is_named && data.is_reached_by(delete) && !is_overridden
                };
                let Some(data) = live.get(path.as_str()).filter(applies).map(|data| data.file()) else { continue };
                if data.partition != delete.file.partition {
                    return Err(Error::corrupt(format!(
                        "{} and its data file {path} are in different partitions",
                        delete.file.path
                    )));
                }
                *wanted.entry(&data.partition).or_default().entry(&data.path).or_default() |= positions;
                numbers
                    .entry(&data.partition)
                    .and_modify(|number| *number = delete.sequence_number.max(*number))
                    .or_insert(delete.sequence_number);
            }
        }
        let (mut masks, mut shared) = (Vec::new(), Vec::new());
        for (partition, files) in wanted {
            let files: Vec<_> =
                files.into_iter().filter_map(|(path, positions)| Some((live.get(path)?.file(), positions))).collect();
            if as_vectors || !self.per_partition {
                masks.extend(files);
            } else {
                let count = self.grouping.sizes.file_count(chosen.get(partition).map_or(0, |files| bytes(files)));
                shared.extend(files.chunks(files.len().div_ceil(count as usize).max(1)).map(<[_]>::to_vec));
            }
        }
        let expected: u64 = masks.iter().chain(shared.iter().flatten()).map(|(_, positions)| positions.len()).sum();
        self.others.clear();
        if let Some(staging) = staging {
            self.masks.write(table, staging, &self.workers, masks).await?;
            for files in shared {
                self.workers.control.checkpoint()?;
                let path = staging.data_path(files.first().map(|(data, _)| data.path.as_str()), "-deletes.parquet")?;
                self.others.push(write_partition_deletes(table, path, files).await?);
            }
        } else {
            let firsts = shared.iter().filter_map(|files| files.first());
            self.others.extend(masks.iter().chain(firsts).map(|(data, positions)| estimate(data, positions)));
        }

        let added = self.masks.files().into_iter().chain(&self.others);
        let added: Vec<_> = added.filter_map(|file| Some((file, *numbers.get(&file.partition)?))).collect();
        let written: u64 = added.iter().map(|(file, _)| file.rows).sum();
        if staging.is_some() && written != expected {
            return Err(Error::internal(format!(
                "the delete files hold {expected} live positions, but {written} were written"
            )));
        }
        let removed = chosen.into_values().flatten().collect();
        let edit = Edit { manifests: &self.scan.manifests, added, removed, is_replace: true, forget_statistics: false };
        self.tally = by_partition(table, &edit)?;
        for (partition, files, error) in failures {
            self.tally.fail(&partition_name(table, &partition)?, files, &error);
        }
        Ok((!edit.removed.is_empty()).then_some(edit))
    }
}

impl InCommits for Merge {
    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    fn next_commit(&mut self) -> bool {
        (self.read, self.masks) = Default::default();
        self.commits.as_mut().is_some_and(|commits| commits.pop_front().is_some() && !commits.is_empty())
    }
}
