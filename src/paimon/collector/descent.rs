//! Proves that a snapshot starts from the files of the one before. No I/O.
//!
//! Ids, times and counts prove nothing: `fast_forward` joins two lines of commits, and all of them can agree.

use std::{num::Wrapping, sync::Arc};

use foldhash::HashMap;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    reach::{RootManifests, manifests_of},
    scan::Checksum,
};
use crate::paimon::{Table, format::manifest_list::ManifestMeta};

/// The manifests in which a snapshot's base differs from its parent's base and delta, each with how many times more the
/// snapshot lists it. Most commits have none, and one that merges manifests has those that it read and wrote.
pub(super) struct Rewritten(Vec<(Arc<ManifestMeta>, i64)>);

impl Rewritten {
    pub(super) fn between(parent: &RootManifests, child: &RootManifests) -> Self {
        if parent.tree().map(|meta| &meta.name).eq(manifests_of(&child.base).map(|meta| &meta.name)) {
            return Self(Vec::new());
        }
        let mut listed: Vec<_> = parent.tree().map(|meta| (meta, -1)).collect();
        listed.extend(manifests_of(&child.base).map(|meta| (meta, 1)));
        listed.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let differing = listed.chunk_by(|a, b| a.0.name == b.0.name).filter_map(|same| {
            let times: i64 = same.iter().map(|(_, times)| times).sum();
            same.first().filter(|_| times != 0).map(|(meta, _)| (Arc::clone(meta), times))
        });
        Self(differing.collect())
    }

    pub(super) fn manifests(&self) -> impl Iterator<Item = &Arc<ManifestMeta>> {
        self.0.iter().map(|(meta, _)| meta)
    }

    /// Whether both sides leave the same files. False unless every manifest has been read.
    pub(super) fn keeps_every_file(&self, index: &CandidateIndex) -> bool {
        let terms = self.0.iter().map(|(meta, times)| Some(index.checksum(&meta.name)? * Wrapping(*times as u64)));
        terms.sum::<Option<Checksum>>() == Some(Wrapping(0))
    }

    /// Whether both sides leave the same candidates. False unless every manifest that could name one has been read.
    pub(super) fn keeps_candidates(&self, table: &Table, index: &CandidateIndex) -> bool {
        let mut balances = HashMap::<(Id, u64), i64>::default();
        for (meta, times) in &self.0 {
            if !index.has_read(&meta.name) && index.overlaps(table, meta) {
                return false;
            }
            for hit in index.hits(&meta.name) {
                *balances.entry((hit.candidate, hit.identity)).or_default() += if hit.added { *times } else { -times };
            }
        }
        balances.values().all(|balance| *balance == 0)
    }
}
