//! `convert_equality_deletes`: the rows that equality deletes hide get position deletes, and the equality deletes go.
//!
//! It commits as `delete`. Java's compaction looks for new deletes only in such snapshots, and under `replace` one that
//! began before an equality delete would commit, and bring its rows back.

use std::{collections::BTreeMap, sync::Arc};

use ::iceberg::spec::FormatVersion;
use async_trait::async_trait;

use super::{
    Tally,
    commits::{self, InCommits},
    tally::{Side, partition_name},
};
use crate::{
    Error, Result,
    byte_progress::ByteProgress,
    iceberg::{
        Table,
        data::{HiddenRows, Positions, Reader, WriteSettings, check_readable},
        manifest::{ContentFile, DataContentType, INHERITED},
        prune::Condition,
        rewrite::{Done, Found, Kind, Made, Masks, Performer, Rewrite, Task, Tolerance, Workers, reading_cost},
        scan::{Scan, ScanFile, Scanner},
        snapshot::Edit,
        staging::Staging,
    },
    invocation::{Control, Invocation},
    report::Report,
};

pub(crate) async fn convert_equality_deletes(table: Table, call: &Invocation) -> Result<Tally> {
    table.check_rewritable()?;
    let workers = Workers::new(&table, usize::MAX, &call.control);
    let mut conversion = Conversion {
        up_to: table.head()?.map_or(0, |head| head.sequence_number()),
        scanner: Scanner::for_compaction(&table, &Condition::Constant(Some(true))),
        scan: Scan::default(),
        masks: Masks::default(),
        estimates: Vec::new(),
        tally: Tally::default(),
        workers: workers.clone(),
    };
    commits::run(table, call, &workers, &mut conversion).await
}

struct Conversion {
    /// Equality deletes that are committed during the call stay.
    up_to: i64,
    scanner: Scanner,
    scan: Scan,
    masks: Masks,
    estimates: Vec<ContentFile>,
    tally: Tally,
    workers: Workers,
}

/// Whether an equality delete that is to go reaches the file.
fn is_concerned(file: &ScanFile, up_to: i64) -> bool {
    file.shared_deletes.iter().filter(|shared| !shared.equality_ids.is_empty()).any(|shared| {
        let reaching = shared.files.partition_point(|delete| !file.is_reached_by(&delete.entry));
        shared.files.get(reaching).is_some_and(|oldest| oldest.entry.sequence_number <= up_to)
    })
}

impl Rewrite for Conversion {
    const STAGE: &'static str = "applying deletes";

    fn result(&self, snapshot_id: i64) -> Report {
        self.tally.brief(&self.tally.of_delete_files(), snapshot_id)
    }

    async fn look(&mut self, table: &Table, done: &mut Done) -> Result<()> {
        self.scan = self.scanner.scan(table).await?;
        self.scan.by_path()?;
        done.keep_true(table, 0, &self.scan.files.iter().map(AsRef::as_ref).collect::<Vec<_>>()).await.map(drop)
    }

    async fn missing(&mut self, table: &Table, done: &Done) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>> {
        // A job's stored output, or one from before a rollback, may not have seen every delete that is to go.
        let up_to = self.up_to.min(table.head()?.map_or(0, |head| head.sequence_number()));
        let is_done = |file: &ScanFile| done.of(file).is_some_and(|output| output.basis.sequence_number >= up_to);
        let files = self.scan.files.iter().filter(|file| is_concerned(file, up_to) && !is_done(file));
        files.map(|file| check_readable(file.file()).map(|()| (Kind::FindHidden, vec![file.clone()]))).collect()
    }

    async fn performer(&mut self, table: &Table, tasks: &[Task], _: Option<Staging>) -> Result<Arc<dyn Performer>> {
        let files: Vec<_> = tasks.iter().flat_map(|task| &task.files).cloned().collect();
        let control = self.workers.control.clone();
        Ok(Arc::new(Finder {
            hidden: HiddenRows::for_files(Reader::new(table)?, &files, self.workers.memory_bytes, &control),
            control,
        }))
    }

    async fn edit<'a>(
        &'a mut self,
        table: &Table,
        done: &'a Done,
        staging: Option<&Staging>,
    ) -> Result<Option<Edit<'a>>> {
        let mut edit = Edit { manifests: &self.scan.manifests, ..Edit::default() };
        let (mut wanted, up_to) = (Vec::new(), self.up_to);
        for file in self.scan.files.iter().filter(|file| is_concerned(file, up_to)) {
            let output =
                done.of(file).ok_or_else(|| Error::internal(format!("{} was not examined", file.file().path)))?;
            if let Some(found) = &output.made.found {
                wanted.push((file.file(), found.hidden().all));
                edit.removed.extend(&file.own_deletes);
            }
        }
        let deletes =
            self.scanner.deletes().filter(|delete| delete.entry.file.content == DataContentType::EqualityDeletes);
        edit.removed.extend(deletes.filter(|delete| delete.entry.sequence_number <= up_to));
        if !wanted.is_empty() && table.metadata.format_version() != FormatVersion::V3 {
            WriteSettings::for_deletes(&table.metadata)?;
        }
        let added = match staging {
            Some(staging) => {
                self.masks.write(table, staging, &self.workers, wanted).await.map(|()| self.masks.files())?
            }
            None => {
                self.estimates = wanted.iter().map(|(data, positions)| estimate(data, positions)).collect();
                self.estimates.iter().collect()
            }
        };
        edit.added = added.into_iter().map(|mask| (mask, INHERITED)).collect();
        self.tally = by_partition(table, &edit)?;
        Ok((!edit.removed.is_empty()).then_some(edit))
    }
}

/// A stand-in for the delete file that a real run would write.
pub(super) fn estimate(data: &ContentFile, positions: &Positions) -> ContentFile {
    let (content, partition) = (DataContentType::PositionDeletes, data.partition.clone());
    ContentFile {
        content,
        partition,
        rows: positions.len(),
        size: positions.serialized_size() as u64,
        ..ContentFile::default()
    }
}

/// The tally of an edit in which each partition is a group.
pub(super) fn by_partition(table: &Table, edit: &Edit<'_>) -> Result<Tally> {
    let (mut tally, mut partitions) = (Tally::of(table, edit)?, BTreeMap::<_, (Vec<_>, Vec<_>)>::new());
    edit.removed
        .iter()
        .map(|listed| &listed.entry.file)
        .for_each(|file| partitions.entry(&file.partition).or_default().0.push(file));
    edit.added.iter().for_each(|(file, _)| partitions.entry(&file.partition).or_default().1.push(*file));
    for (partition, (removed, added)) in partitions {
        tally.group(&partition_name(table, partition)?, Side::of(removed.into_iter()), Side::of(added.into_iter()));
    }
    Ok(tally)
}

impl InCommits for Conversion {
    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }
}

struct Finder {
    hidden: HiddenRows,
    control: Control,
}

#[async_trait]
impl Performer for Finder {
    /// Positions do not depend on the schema.
    fn rules(&self) -> u64 {
        0
    }

    fn cost(&self, task: &Task) -> u64 {
        task.files.iter().map(|file| reading_cost(file.file())).sum()
    }

    async fn perform(&self, task: &Task) -> Result<Made> {
        let (Kind::FindHidden, [file]) = (task.kind, task.files.as_slice()) else {
            return Err(Error::internal("a conversion was given another procedure's task"));
        };
        let hidden = self.hidden.of(file).await?;
        self.control.advance(1);
        ByteProgress::current().advance(file.file().size);
        Ok(match hidden.all.len() > hidden.by_position.len() {
            true => Made {
                found: Some(Found::new(Positions::new(), hidden)),
                tolerates: Tolerance::EqualityDeletes,
                ..Made::default()
            },
            false => Made { tolerates: Tolerance::AllDeletes, ..Made::default() },
        })
    }
}
