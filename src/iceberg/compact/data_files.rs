//! `rewrite_data_files`: which groups of files to rewrite, and the commit that swaps them.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    sync::Arc,
};

use super::{
    Tally,
    commits::{self, InCommits},
    groups::Candidate,
    options::{Grouping, Options, Sizes},
    order::Order,
    tally::{Side, partition_name},
    task::Compactor,
    unreached::unreached,
};
use crate::{
    Error, Result,
    iceberg::{
        Table,
        data::{Format, HiddenRows, Reader, WriteSettings, check_readable},
        manifest::INHERITED,
        rewrite::{Done, Kind, Performer, Rewrite, Task, Tolerance, Workers},
        scan::{Scan, ScanFile, Scanner, digest},
        snapshot::Edit,
        staging::Staging,
    },
    invocation::Invocation,
    report::Report,
};

pub(crate) struct Request<'a> {
    pub strategy: Option<&'a str>,
    pub sort_order: Option<&'a str>,
    pub options: &'a str,
    pub filter: Option<&'a str>,
}

pub(crate) struct Compaction<'a> {
    call: &'a Invocation,
    filter: Option<&'a str>,
    grouping: Grouping,
    order: Order,
    spec_id: i32,
    delete_file_threshold: usize,
    delete_ratio_threshold: f64,
    max_files: usize,
    keeps_sequence_number: bool,
    removes_dangling: bool,
    may_fail_commits: usize,
    workers: Workers,
    /// With the rules that it was made under.
    scanner: Option<(u64, Scanner)>,
    scan: Scan,
    /// The groups of this commit and of the later ones, as paths. They are chosen once, so files that come later wait.
    commits: Option<VecDeque<Vec<Group>>>,
    tally: Tally,
}

struct Group {
    name: String,
    paths: Vec<String>,
}

struct Due {
    file: Arc<ScanFile>,
    has_too_many_deletes: bool,
}

impl Candidate for Due {
    fn size(&self) -> u64 {
        self.file.file().size
    }

    fn has_too_many_deletes(&self) -> bool {
        self.has_too_many_deletes
    }
}

fn rules(table: &Table) -> u64 {
    digest((table.metadata.current_schema_id(), table.metadata.format_version() as u8))
}

impl<'a> Compaction<'a> {
    pub(crate) async fn run(table: Table, request: &Request<'a>, call: &'a Invocation) -> Result<Tally> {
        table.check_rewritable()?;
        let mut options = Options::parse(request.options)?;
        let grouping = Grouping::take(&mut options, Sizes::of_data_files(&table.metadata)?)?;
        let workers = grouping.workers(&table, &call.control);
        let spec_id = options.at_least("output-spec-id", 0)?.unwrap_or(table.metadata.default_partition_spec_id());
        if table.metadata.partition_spec_by_id(spec_id).is_none() {
            return Err(Error::invalid(format!(
                "options: output-spec-id is {spec_id}, and the table has no such spec"
            )));
        }
        options.flag("cache-delete-files")?;
        let mut compaction = Self {
            order: Order::new(&table, request.strategy, request.sort_order, &mut options)?,
            delete_file_threshold: options.at_least("delete-file-threshold", 0)?.unwrap_or(usize::MAX),
            delete_ratio_threshold: options.fraction("delete-ratio-threshold", 1.0)?.unwrap_or(0.3),
            max_files: options.at_least("max-files-to-rewrite", 1)?.unwrap_or(usize::MAX),
            keeps_sequence_number: options.flag("use-starting-sequence-number")?.unwrap_or(true),
            removes_dangling: options.flag("remove-dangling-deletes")?.unwrap_or(false),
            may_fail_commits: options.at_least("partial-progress.max-failed-commits", 0)?.unwrap_or(usize::MAX),
            filter: request.filter,
            workers: workers.clone(),
            scanner: None,
            scan: Scan::default(),
            commits: None,
            tally: Tally::default(),
            call,
            grouping,
            spec_id,
        };
        options.finish("rewrite_data_files")?;
        commits::run(table, call, &workers, &mut compaction).await
    }

    fn due(&self, file: &Arc<ScanFile>) -> Due {
        // Only a delete of this file alone says how many of its rows are gone.
        let gone = file.own_deletes.iter().map(|own| own.entry.file.rows).fold(0, u64::saturating_add);
        let ratio = gone.min(file.file().rows) as f64 / file.file().rows as f64;
        let threshold = self.delete_file_threshold;
        let has_too_many = threshold != usize::MAX && file.deletes().take(threshold).count() >= threshold;
        Due { file: file.clone(), has_too_many_deletes: has_too_many || ratio >= self.delete_ratio_threshold }
    }

    fn plan(&self, table: &Table, done: &Done) -> Result<VecDeque<Vec<Group>>> {
        // Files of other specs are pooled, since their rows go to new partitions anyway.
        let mut partitions = BTreeMap::<_, Vec<&Arc<ScanFile>>>::new();
        for file in self.scan.files.iter().filter(|file| done.of(file).is_none()) {
            partitions
                .entry(Some(&file.file().partition).filter(|partition| partition.spec_id == self.spec_id))
                .or_default()
                .push(file);
        }
        let mut groups = Vec::new();
        for mut files in partitions.into_values() {
            files.sort_by_key(|file| (&file.file().partition, file.data.entry.sequence_number));
            groups.extend(self.grouping.groups(files.into_iter().map(|file| self.due(file))));
        }
        let mut room =
            self.max_files.saturating_sub(self.scan.files.iter().filter(|file| done.of(file).is_some()).count());
        for group in &mut groups {
            group.truncate(room);
            room -= group.len();
        }
        groups.retain(|group| !group.is_empty());
        self.grouping.sort(&mut groups);

        let per_commit = if self.call.dry_run { groups.len() } else { self.grouping.groups_per_commit(groups.len()) };
        let named = |files: &Vec<Due>| {
            let paths = files.iter().map(|due| due.file.file().path.clone()).collect();
            Ok(Group { name: self.name(table, files.first().map(|due| &*due.file))?, paths })
        };
        groups.chunks(per_commit.max(1)).map(|commit| commit.iter().map(named).collect()).collect()
    }

    fn name(&self, table: &Table, first: Option<&ScanFile>) -> Result<String> {
        match first.map(|file| &file.file().partition).filter(|partition| partition.spec_id == self.spec_id) {
            Some(partition) => partition_name(table, partition),
            None => Ok("files of other partition specs".to_owned()),
        }
    }
}

impl Rewrite for Compaction<'_> {
    const STAGE: &'static str = "rewriting files";

    fn result(&self, snapshot_id: i64) -> Report {
        self.tally.brief(&self.tally.of_data_files(), snapshot_id)
    }

    fn commits_once(&self) -> bool {
        self.grouping.max_commits.is_none()
    }

    async fn look(&mut self, table: &Table, done: &mut Done) -> Result<()> {
        table.check_rewritable()?;
        let mut scanner = match self.scanner.take().filter(|(made_under, _)| *made_under == rules(table)) {
            Some((_, scanner)) => scanner,
            None => Scanner::for_compaction(table, &super::condition(table, self.filter, self.call).await?),
        };
        self.scan = scanner.scan(table).await?;
        self.scanner = Some((rules(table), scanner));
        done.keep_true(table, rules(table), &self.scan.files.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    async fn missing(&mut self, table: &Table, done: &Done) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>> {
        if self.commits.is_none() {
            self.commits = Some(self.plan(table, done)?);
        }
        let (live, mut tasks) = (self.scan.by_path()?, Vec::new());
        for group in self.commits.iter().filter_map(VecDeque::front).flatten() {
            let files =
                group.paths.iter().filter_map(|path| live.get(path.as_str())).filter(|file| done.of(file).is_none());
            let files: Vec<Due> = files.map(|file| self.due(file)).collect();
            // Another writer may have taken some.
            if files.len() == group.paths.len() || self.grouping.is_worth_it(&files) {
                tasks.push((
                    Kind::Compact { spec_id: self.spec_id },
                    files.into_iter().map(|due| due.file).collect::<Vec<_>>(),
                ));
            }
        }
        if self.commits_once() {
            tasks.iter().flat_map(|(_, files)| files).try_for_each(|file| check_readable(file.file()))?;
        }
        Ok(tasks)
    }

    async fn performer(
        &mut self,
        table: &Table,
        tasks: &[Task],
        staging: Option<Staging>,
    ) -> Result<Arc<dyn Performer>> {
        let files: Vec<_> = tasks.iter().flat_map(|task| &task.files).cloned().collect();
        let hidden = HiddenRows::for_files(Reader::new(table)?, &files, self.workers.memory_bytes, &self.call.control);
        Ok(Arc::new(Compactor {
            rules: rules(table),
            hidden: Arc::new(hidden),
            settings: WriteSettings::for_copies(table)?,
            sizes: self.grouping.sizes,
            order: self.order.clone(),
            keeps_sequence_number: self.keeps_sequence_number,
            skips_failures: !self.commits_once(),
            workers: self.workers.clone(),
            staging,
        }))
    }

    async fn edit<'e>(&'e mut self, table: &Table, done: &'e Done, _: Option<&Staging>) -> Result<Option<Edit<'e>>> {
        let (live, scanner) =
            (self.scan.by_path()?, self.scanner.as_ref().ok_or_else(|| Error::internal("a compaction has no plan"))?);
        let mut edit = Edit { manifests: &self.scan.manifests, is_replace: true, ..Edit::default() };
        let mut groups = Vec::new();
        for output in done.outputs() {
            let files = output.basis.files.iter().map(|(path, _)| live.get(path.as_str()).copied());
            let files: Vec<_> =
                files.collect::<Option<_>>().ok_or_else(|| Error::internal("a rewritten file is not in the table"))?;
            if output.made.failure.is_none() {
                let number =
                    if output.made.tolerates == Tolerance::Nothing { INHERITED } else { output.basis.sequence_number };
                edit.added.extend(output.made.added.iter().map(|file| (file, number)));
                edit.removed.extend(files.iter().map(|file| &file.data));
            }
            groups.push((self.name(table, files.first().map(|file| &***file))?, files, output));
        }
        let deletes = unreached(table, &scanner.1, &self.scan, &edit, self.removes_dangling)?;
        let leaving: HashSet<_> = deletes.iter().map(|delete| delete.entry.file.key()).collect();
        edit.removed.extend(deletes);

        let mut tally = Tally::of(table, &edit)?;
        for (name, files, output) in groups {
            if let Some(failure) = &output.made.failure {
                tally.fail(&name, files.len(), failure);
                continue;
            }
            let (mut sets, mut deletes) = (HashSet::new(), Vec::new());
            for file in &files {
                let shared = file.shared_deletes.iter().filter(|shared| sets.insert(Arc::as_ptr(shared).addr()));
                deletes.extend(
                    shared.flat_map(|shared| &shared.files).chain(&file.own_deletes).map(|delete| &delete.entry.file),
                );
            }
            let staying = deletes.iter().copied().filter(|delete| !leaving.contains(&delete.key()));
            let after = Side::of(output.made.added.iter().chain(staying));
            tally.group(&name, Side::of(files.iter().map(|file| file.file()).chain(deletes.iter().copied())), after);
        }
        if !edit.added.is_empty() {
            tally.warnings = WriteSettings::for_copies(table)?.warnings;
            if table
                .metadata
                .text_property("write.format.default")
                .is_some_and(|name| Format::named(name) != Some(Format::Parquet))
            {
                tally.warnings.push(
                    "new data files are Parquet, although the table uses ORC or Avro; a table may mix formats"
                        .to_owned(),
                );
            }
        }
        self.tally = tally;
        Ok((!edit.removed.is_empty()).then_some(edit))
    }
}

impl InCommits for Compaction<'_> {
    fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    fn next_commit(&mut self) -> bool {
        self.commits.as_mut().is_some_and(|commits| commits.pop_front().is_some() && !commits.is_empty())
    }

    fn give_up_commit(&mut self) -> Option<Vec<(String, usize)>> {
        self.may_fail_commits = self.may_fail_commits.checked_sub(1).filter(|_| !self.commits_once())?;
        Some(self.commits.as_ref()?.front()?.iter().map(|group| (group.name.clone(), group.paths.len())).collect())
    }
}
