//! Routine expiry, which reads the deltas and not the table.
//!
//! Along one unbroken line of commits, a file that a delta deletes comes back only through an overwrite, and a
//! snapshot names only what its parent named or what it wrote. Wherever the line may be broken, the full check runs.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    reach::{Files, Reach, RootManifests, manifests_of},
    reached::{Reached, find_reached},
};
use crate::{
    Result,
    clock::DAY_MILLIS,
    invocation::Control,
    paimon::{
        Table,
        all_roots::AllRoots,
        format::{manifest_list::ManifestMeta, snapshot::Snapshot},
        roots::{Root, RootKind},
    },
};

/// The lists of this many living snapshots are read, to prove that each extends its parent's.
const PROVEN_SNAPSHOTS: i64 = 64;
/// Where that proof fails, manifests of up to this size in all are searched.
const UNPROVEN_MANIFEST_BYTES: u64 = 2 << 20;
/// With no more manifests than this, counts are too likely to agree by chance to stand in for the proof.
const SMALL_TABLE_BYTES: u64 = 128 << 10;

/// Whether each snapshot looks like the child of the one before. A `fast_forward` can splice two lines together.
fn is_one_line<'a>(roots: impl Iterator<Item = &'a Root> + Clone) -> bool {
    let follows = |parent: &Snapshot, child: &Snapshot| {
        let counts = (parent.total_record_count, child.delta_record_count, child.total_record_count);
        let adds_up =
            matches!(counts, (Some(before), Some(delta), Some(after)) if before.checked_add(delta) == Some(after));
        parent.id + 1 == child.id && parent.time_millis <= child.time_millis && adds_up
    };
    roots.clone().all(|root| root.kind == RootKind::Snapshot && !root.hidden)
        && roots.clone().zip(roots.skip(1)).all(|(parent, child)| follows(&parent.snapshot, &child.snapshot))
}

/// Whether the child's base is exactly the parent's manifests, which proves the descent.
fn extends(parent: &RootManifests, child: &RootManifests) -> bool {
    parent.tree().map(|meta| &meta.name).eq(manifests_of(&child.base).map(|meta| &meta.name))
}

/// Merging manifests cancels ADDs against DELETEs, so a child's base has as many files as its parent.
fn file_counts_agree(parent: &RootManifests, child: &RootManifests) -> bool {
    let net = |meta: &Arc<ManifestMeta>| i128::from(meta.added) - i128::from(meta.deleted);
    parent.tree().map(net).sum::<i128>() == manifests_of(&child.base).map(net).sum::<i128>()
}

/// The candidates of expiring `dying`, newest first, which lead up to `end`: their metadata, and the net DELETEs of
/// the deltas after the oldest. `None` if the line is broken or a part of it is missing.
pub(crate) async fn gather(
    table: &Table,
    dying: &[(Root, Reach)],
    end: &Root,
    control: &Control,
) -> Result<Option<(CandidateIndex, Vec<RootManifests>, Reached)>> {
    if !is_one_line(dying.iter().rev().map(|(root, _)| root).chain([end])) {
        return Ok(None);
    }
    let without_files = dying.iter().map(|(root, reach)| (root.clone(), Reach { files: Files::None, ..*reach }));
    let tree_of_end = (end.clone(), Reach { tree: true, ..Reach::default() });
    let mut roots = RootManifests::load_all(table, [tree_of_end].into_iter().chain(without_files).collect()).await?;
    let steps = || roots.iter().skip(1).zip(&roots);
    let end_bytes =
        roots.iter().take(1).flat_map(RootManifests::tree).fold(0u64, |sum, meta| sum.saturating_add(meta.size));
    let is_small = end_bytes <= SMALL_TABLE_BYTES;
    if roots.iter().any(|manifests| manifests.missing_lists().next().is_some())
        || !steps().all(|(parent, child)| extends(parent, child) || (!is_small && file_counts_agree(parent, child)))
    {
        return Ok(None);
    }

    // Position p holds the delta that leads on from the dying root p. One without DELETEs matters only if it can
    // bring a file back.
    let matters = |child: &&RootManifests| {
        child.root.snapshot.may_restore_files() || manifests_of(&child.delta).any(|meta| meta.deleted > 0)
    };
    let deltas: Vec<Vec<Arc<ManifestMeta>>> = steps()
        .map(|(_, child)| {
            Some(child).filter(matters).into_iter().flat_map(|child| manifests_of(&child.delta)).cloned().collect()
        })
        .collect();
    roots.remove(0);
    let (deleting, adding): (Vec<_>, Vec<_>) = deltas.iter().flatten().cloned().partition(|meta| meta.deleted > 0);
    let mut index = CandidateIndex::gather(table, &roots, &deleting, control).await?;
    if deleting.iter().any(|meta| !index.has_read(&meta.name))
        || !index.search_manifests(table, &adding, control).await?
    {
        return Ok(None);
    }

    let mut reached = find_reached(table, &index, &roots)?;
    for (candidate, position) in net_deletes(&index, &deltas) {
        reached.mark(candidate, position);
    }
    Ok(Some((index, roots, reached)))
}

/// The files whose newest mention is a DELETE, with that delta's position. An ADD in the same delta wins: the file
/// only changed its level.
fn net_deletes(index: &CandidateIndex, newest_first: &[Vec<Arc<ManifestMeta>>]) -> Vec<(Id, usize)> {
    let mut settled = vec![false; index.candidates.files.len()];
    let mut deleted = Vec::new();
    for (position, delta) in newest_first.iter().enumerate() {
        for added in [true, false] {
            for hit in delta.iter().flat_map(|meta| index.hits(&meta.name)).filter(|hit| hit.added == added) {
                let is_newest =
                    settled.get_mut(hit.candidate as usize).is_some_and(|settled| !std::mem::replace(settled, true));
                deleted.extend((is_newest && !added).then_some((hit.candidate, position)));
            }
        }
    }
    deleted
}

/// What to look at in each living root, given that the candidates are dead at `end`. `None` if that is no longer the
/// first of one unbroken line.
pub(crate) fn narrow(
    table: &Table,
    living: &AllRoots,
    end: &Root,
    born: &[Root],
    index: &CandidateIndex,
) -> Option<Vec<(Root, Reach)>> {
    let own = living.branch(&table.branch)?;
    // Without the hint, nothing hides the older line that a `fast_forward` leaves behind.
    if !own.has_earliest_hint || !own.snapshots.first()?.is_same(end) || !is_one_line(own.snapshots.iter()) {
        return None;
    }
    let latest = own.snapshots.last()?.id();
    let is_living_snapshot = |tag: &Root| {
        let position = usize::try_from(tag.id().saturating_sub(end.id())).ok();
        position
            .and_then(|position| own.snapshots.get(position))
            .is_some_and(|root| root.snapshot.is_same_commit(&tag.snapshot))
    };
    let nearest_tag = own.tags.iter().map(Root::id).filter(|id| *id < end.id()).max();
    // A creation time is on its writer's wall clock, which is less than a day from UTC.
    let predates_candidates = |tag: &Root| {
        index.oldest_deleted.is_some_and(|oldest| tag.snapshot.time_millis < oldest.saturating_sub(DAY_MILLIS))
    };
    let is_candidate = |name: &String| index.candidates.find(&table.layout.manifests, name).is_some();
    // New changelogs keep all that older ones could share with the dying snapshots.
    let superseded = |root: &Root| born.first().is_some_and(|first| root.id() < first.id());

    let narrowed = Reach::of_all(living).into_iter().map(|(root, full)| {
        let full = Reach {
            changelog: full.changelog && root.snapshot.changelog_manifest_list.as_ref().is_some_and(is_candidate),
            ..full
        };
        let reach = match root.kind {
            _ if root.branch != table.branch => full,
            RootKind::Snapshot if root.id() == end.id() => Reach { files: Files::None, trusts_parent: true, ..full },
            RootKind::Snapshot if root.snapshot.may_restore_files() => {
                Reach { files: Files::Added, trusts_parent: true, ..full }
            }
            RootKind::Snapshot => {
                let tree = root.id() == latest || root.id() - end.id() < PROVEN_SNAPSHOTS;
                Reach { tree, must_be_whole: true, trusts_parent: true, ..Reach::default() }
            }
            RootKind::Tag if is_living_snapshot(&root) => Reach::default(),
            RootKind::Tag if Some(root.id()) != nearest_tag && predates_candidates(&root) => {
                Reach { files: Files::None, ..full }
            }
            RootKind::Changelog if superseded(&root) => Reach::default(),
            RootKind::Tag | RootKind::Changelog => full,
        };
        (root, reach)
    });
    Some(narrowed.collect())
}

/// Counts can agree by chance across a splice, above all in a small table. So a snapshot whose base is not simply its
/// parent's manifests, which is also the case after a manifest merge, is searched in full as long as that is cheap.
pub(crate) fn widen_where_unproven(table: &Table, index: &CandidateIndex, living: &mut [RootManifests]) {
    let (mut searched, mut bytes) = (HashSet::<Arc<ManifestMeta>>::default(), 0u64);
    let mut parent: Option<&RootManifests> = None;
    for manifests in living.iter_mut().filter(|manifests| manifests.reach.trusts_parent) {
        if !parent.is_some_and(|parent| extends(parent, manifests)) {
            let more = manifests.tree().filter(|meta| !searched.contains(*meta) && index.overlaps(table, meta));
            let more: Vec<_> = more.cloned().collect();
            let total = more.iter().fold(bytes, |sum, meta| sum.saturating_add(meta.size));
            if total <= UNPROVEN_MANIFEST_BYTES {
                (manifests.reach.files, manifests.reach.indexes, bytes) = (Files::Live, true, total);
                searched.extend(more);
            }
        }
        parent = Some(manifests);
    }
}
