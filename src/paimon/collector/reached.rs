//! Works out which root reaches each candidate, from manifests that have been read. No I/O.

use foldhash::{HashMap, HashSet};

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    reach::{Files, RootManifests, manifests_of},
    scan::Hit,
};
use crate::{Result, paimon::Table};

/// For each candidate, the position of the first root that reaches it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Reached(Vec<u32>);

const NOBODY: u32 = u32::MAX;

impl Reached {
    pub(crate) fn by(&self, candidate: Id) -> Option<usize> {
        self.0.get(candidate as usize).filter(|first| **first != NOBODY).map(|first| *first as usize)
    }

    pub(crate) fn mark(&mut self, candidate: Id, position: usize) {
        self.0.get_mut(candidate as usize).into_iter().for_each(|first| *first = (*first).min(position as u32));
    }
}

/// Which of a manifest's entries count, whatever other manifests say.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Filter {
    Every,
    Added,
    NotCompacted,
}

impl Filter {
    fn admits(self, hit: &Hit) -> bool {
        match self {
            Self::Every => true,
            Self::Added => hit.added,
            Self::NotCompacted => !hit.compacted,
        }
    }
}

pub(crate) fn find_reached(table: &Table, index: &CandidateIndex, roots: &[RootManifests]) -> Result<Reached> {
    let mut reached = Reached(vec![NOBODY; index.candidates.files.len()]);
    let mut applied = HashSet::default();
    for (position, manifests) in roots.iter().enumerate() {
        manifests.each_metadata_file(table, |directory, name, _, _| {
            index.matches(directory, name).for_each(|candidate| reached.mark(candidate, position));
            Ok(())
        })?;

        let reach = manifests.reach;
        let named = manifests.tree().filter(|_| reach.files == Files::Named).map(|meta| (&*meta.name, Filter::Every));
        let delta = |counts: bool, filter| {
            manifests_of(&manifests.delta).filter(move |_| counts).map(move |meta| (&*meta.name, filter))
        };
        let changelog = manifests_of(&manifests.changelog).map(|meta| &*meta.name).chain(manifests.index_manifest());
        let sources = named
            .chain(delta(reach.files == Files::Added, Filter::Added))
            .chain(delta(reach.streamed_delta, Filter::NotCompacted))
            .chain(changelog.map(|name| (name, Filter::Every)));
        for (manifest, filter) in sources.filter(|source| applied.insert(*source)) {
            let hits = index.hits(manifest).iter().filter(|hit| filter.admits(hit));
            hits.for_each(|hit| reached.mark(hit.candidate, position));
        }
    }
    mark_live(index, roots, &mut reached);
    Ok(reached)
}

/// A file is live in a root whose manifests add one of its identities more often than they delete it. Files that
/// were added and deleted by the same manifests share the answer, so each such pattern is worked out once.
fn mark_live(index: &CandidateIndex, roots: &[RootManifests], reached: &mut Reached) {
    let mut numbers = HashMap::<&str, usize>::default();
    let mut members: Vec<Vec<usize>> = Vec::new();
    let mut entries: Vec<(Id, u64, u32, bool)> = Vec::new();
    for (position, manifests) in roots.iter().enumerate().filter(|(_, manifests)| manifests.reach.files == Files::Live)
    {
        for manifest in manifests.tree() {
            let number = *numbers.entry(&manifest.name).or_insert_with(|| {
                let number = members.len();
                members.push(Vec::new());
                let hits = index.hits(&manifest.name).iter();
                entries.extend(hits.map(|hit| (hit.candidate, hit.identity, number as u32, hit.added)));
                number
            });
            members.get_mut(number).into_iter().for_each(|roots| roots.push(position));
        }
    }

    entries.sort_unstable();
    let mut answers = HashMap::<Vec<(u32, bool)>, Option<usize>>::default();
    let mut pattern = Vec::new();
    for group in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        pattern.clear();
        pattern.extend(group.iter().map(|(_, _, manifest, added)| (*manifest, *added)));
        let holder = match answers.get(&pattern) {
            Some(holder) => *holder,
            None => *answers.entry(pattern.clone()).or_insert(first_holder(&pattern, &members)),
        };
        if let (Some(position), Some((candidate, ..))) = (holder, group.first()) {
            reached.mark(*candidate, position);
        }
    }
}

/// `members` has, for each manifest, the positions of the roots that list it, in ascending order.
fn first_holder(pattern: &[(u32, bool)], members: &[Vec<usize>]) -> Option<usize> {
    let roots_of = |manifest: u32| members.get(manifest as usize).map_or(&[][..], Vec::as_slice);
    let balance = |root: usize| -> isize {
        let times =
            |roots: &[usize]| (roots.partition_point(|r| *r <= root) - roots.partition_point(|r| *r < root)) as isize;
        pattern.iter().map(|(manifest, added)| times(roots_of(*manifest)) * if *added { 1 } else { -1 }).sum()
    };
    let adding = pattern.iter().filter(|(_, added)| *added);
    adding.filter_map(|(manifest, _)| roots_of(*manifest).iter().copied().find(|root| balance(*root) > 0)).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_held_by_the_first_root_that_has_its_add_but_not_its_delete() {
        let members = [vec![0, 1, 2], vec![0, 2], vec![3]];
        assert_eq!(first_holder(&[(0, true), (1, false)], &members), Some(1));
        assert_eq!(first_holder(&[(1, true), (0, false)], &members), None);
        assert_eq!(first_holder(&[(1, true), (0, false), (2, true)], &members), Some(3));
        assert_eq!(first_holder(&[(2, false)], &members), None);
    }
}
