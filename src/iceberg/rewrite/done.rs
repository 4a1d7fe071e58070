//! The outputs of finished tasks, and whether each is still true after other writers have committed.
//!
//! Java looks at each commit that came between. Comparing the two states answers the same questions, and stays right
//! after a rollback, or when the commits between have already expired.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Kind, Output, Task, Tolerance, task::Basis};
use crate::{
    Result,
    iceberg::{
        Table,
        data::{Reader, read_position_deletes},
        manifest::{DataContentType, Entry},
        scan::{Listed, ScanFile, SharedDeletes, digest},
    },
    storage::Location,
};

#[derive(Default)]
pub(crate) struct Done {
    /// By the path of each file that was read. No two outputs share a file.
    outputs: HashMap<String, Arc<Output>>,
    /// For each new position delete file that names several data files, the digests of their paths.
    named: HashMap<String, HashSet<u64>>,
}

impl Done {
    pub(crate) fn of(&self, file: &ScanFile) -> Option<&Arc<Output>> {
        self.outputs.get(&file.file().path)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    /// Each once, in the order of their first files.
    pub(crate) fn outputs(&self) -> Vec<&Arc<Output>> {
        let is_first = |(path, output): &(&String, &Arc<Output>)| {
            output.basis.files.first().is_some_and(|first| first.0 == **path)
        };
        let mut outputs: Vec<_> = self.outputs.iter().filter(is_first).collect();
        outputs.sort_by_key(|(path, _)| *path);
        outputs.into_iter().map(|(_, output)| output).collect()
    }

    /// It replaces those that it shares a file with.
    pub(super) fn insert(&mut self, output: Output) {
        output.basis.files.iter().for_each(|(path, _)| self.remove(path));
        let output = Arc::new(output);
        self.outputs.extend(output.basis.files.iter().map(|(path, _)| (path.clone(), output.clone())));
    }

    fn remove(&mut self, path: &str) {
        if let Some(output) = self.outputs.remove(path) {
            output.basis.files.iter().for_each(|(path, _)| _ = self.outputs.remove(path));
        }
    }

    /// Drops the outputs that are not true of these live files, and says whether a file that is still there was touched.
    pub(crate) async fn keep_true(&mut self, table: &Table, rules: u64, files: &[&ScanFile]) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        let live: HashMap<&str, &ScanFile> = files.iter().map(|file| (file.file().path.as_str(), *file)).collect();
        let (mut digests, mut lapsed, mut touched) = (Digests::default(), Vec::new(), false);
        for output in self.outputs().into_iter().cloned().collect::<Vec<_>>() {
            for (path, before) in &output.basis.files {
                let file = live.get(path.as_str());
                let is_true = match file {
                    Some(file)
                        if output.rules == rules && digests.of(file, output.basis.sequence_number) == *before =>
                    {
                        self.tolerates(table, &output, file).await?
                    }
                    _ => false,
                };
                if !is_true {
                    touched |= file.is_some();
                    lapsed.push(path.clone());
                    break;
                }
            }
        }
        lapsed.iter().for_each(|path| self.remove(path));
        Ok(touched)
    }

    async fn tolerates(&mut self, table: &Table, output: &Output, file: &ScanFile) -> Result<bool> {
        let (since, tolerance) = (output.basis.sequence_number, output.made.tolerates);
        if tolerance == Tolerance::AllDeletes {
            return Ok(true);
        }
        if file.own_deletes.iter().any(|own| own.entry.sequence_number > since) {
            return Ok(false);
        }
        for shared in &file.shared_deletes {
            let new = shared.files.split_at(count_up_to(&shared.files, since)).1;
            if !shared.equality_ids.is_empty() {
                if !new.is_empty() && tolerance == Tolerance::Nothing {
                    return Ok(false);
                }
                continue;
            }
            // Flink writes these for its own new files.
            for delete in new {
                let path = &delete.entry.file.path;
                if !self.named.contains_key(path) {
                    let by_path = read_position_deletes(&Reader::new(table)?, &delete.entry.file).await?;
                    self.named.insert(path.clone(), by_path.keys().map(digest).collect());
                }
                if self.named.get(path).is_none_or(|named| named.contains(&digest(&file.file().path))) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Makes tasks of files that were scanned in this version of the table.
pub(super) fn tasks(table: &Table, planned: Vec<(Kind, Vec<Arc<ScanFile>>)>) -> Result<Vec<Task>> {
    // A path that we cannot use is refused before any task writes.
    for file in planned.iter().flat_map(|(_, files)| files) {
        let mut own = file.own_deletes.iter().chain([&file.data]);
        own.try_for_each(|listed| Location::parse(&listed.entry.file.path).map(drop))?;
    }
    let (sequence_number, mut digests) = (table.head()?.map_or(0, |head| head.sequence_number()), Digests::default());
    let task = |(kind, files): (Kind, Vec<Arc<ScanFile>>)| {
        let read = files.iter().map(|file| (file.file().path.clone(), digests.of(file, sequence_number))).collect();
        Task { kind, files, basis: Basis { sequence_number, files: read } }
    };
    Ok(planned.into_iter().map(task).collect())
}

fn count_up_to(oldest_first: &[Listed], sequence_number: i64) -> usize {
    oldest_first.partition_point(|delete| delete.entry.sequence_number <= sequence_number)
}

/// For each set of shared deletes, by its address, the running sums of its files' digests. The sets must outlive it.
#[derive(Default)]
struct Digests(HashMap<usize, Vec<u64>>);

impl Digests {
    /// Of a file and of the deletes that reach it, up to a sequence number.
    fn of(&mut self, file: &ScanFile, up_to: i64) -> u64 {
        let own = file.own_deletes.iter().map(|own| &own.entry).filter(|own| own.sequence_number <= up_to);
        let mut deletes = own.map(of_delete).fold(0, u64::wrapping_add);
        for shared in &file.shared_deletes {
            let sums = self.0.entry(Arc::as_ptr(shared).addr()).or_insert_with(|| running_sums(shared));
            let end = count_up_to(&shared.files, up_to);
            let start = shared.files.partition_point(|delete| !file.is_reached_by(&delete.entry)).min(end);
            let sum = |count: usize| sums.get(count).copied().unwrap_or(0);
            deletes = deletes.wrapping_add(sum(end).wrapping_sub(sum(start)));
        }
        // A table that was upgraded to version 3 hands out row ids with its next commit, and a copy must keep them.
        let Entry { sequence_number, file, .. } = &file.data.entry;
        digest((sequence_number, file.first_row_id, &file.partition, deletes))
    }
}

fn of_delete(delete: &Entry) -> u64 {
    digest((delete.file.key(), delete.sequence_number, delete.file.content == DataContentType::EqualityDeletes))
}

fn running_sums(shared: &SharedDeletes) -> Vec<u64> {
    let add = |sum: &mut u64, delete: &Listed| {
        *sum = sum.wrapping_add(of_delete(&delete.entry));
        Some(*sum)
    };
    std::iter::once(0).chain(shared.files.iter().scan(0, add)).collect()
}
