//! Routine expiry, which reads the deltas and not the table.
//!
//! If a snapshot starts from its parent's files, only its delta can remove a file or bring one back. That is proved for
//! every snapshot, and wherever the proof fails the full check runs.

use std::sync::Arc;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    descent::Rewritten,
    reach::{Files, Reach, RootManifests, manifests_of},
    reached::{Reached, find_reached},
};
use crate::{
    Result,
    invocation::Control,
    paimon::{
        Table,
        all_roots::AllRoots,
        format::manifest_list::ManifestMeta,
        roots::{Root, RootKind},
    },
};

/// The candidates of expiring `going`, newest first, which lead up to `end`: their metadata, and the net DELETEs of
/// the deltas after the oldest. `None` unless each snapshot proves to descend from the one before.
///
/// The entries of `more` data manifests are indexed too, and go only if one of those rules takes them.
pub(crate) async fn gather(
    table: &Table,
    going: &[(Root, Reach)],
    end: &Root,
    more: &[Arc<ManifestMeta>],
    control: &Control,
) -> Result<Option<(CandidateIndex, Vec<RootManifests>, Reached)>> {
    if going.iter().map(|(root, _)| root).chain([end]).any(|root| root.kind != RootKind::Snapshot) {
        return Ok(None);
    }
    let without_files = going.iter().map(|(root, reach)| (root.clone(), Reach { files: Files::None, ..*reach }));
    let tree_of_end = (end.clone(), Reach { tree: true, ..Reach::default() });
    let mut roots = RootManifests::load_all(table, [tree_of_end].into_iter().chain(without_files).collect()).await?;
    if roots.iter().any(|manifests| manifests.missing_lists().next().is_some()) {
        return Ok(None);
    }

    // Position p holds the step that leads on from the outgoing root p.
    let steps = || roots.iter().skip(1).zip(&roots);
    let rewrites: Vec<Rewritten> = steps().map(|(parent, child)| Rewritten::between(parent, child)).collect();
    let deltas: Vec<Vec<_>> = steps().map(|(_, child)| manifests_of(&child.delta).cloned().collect()).collect();
    let deleting: Vec<_> = steps().flat_map(|(_, child)| child.deleting_delta()).cloned().collect();
    roots.remove(0);

    let mut index = CandidateIndex::gather(table, &roots, &[&deleting[..], more].concat(), control).await?;
    let rewritten: Vec<_> = rewrites.iter().flat_map(Rewritten::manifests).cloned().collect();
    index.read_manifests(table, &rewritten, control).await?;
    // Every delta is searched, since a commit's kind is no proof that it brings no file back.
    if deleting.iter().any(|meta| !index.has_read(&meta.name))
        || !rewrites.iter().all(|rewrite| rewrite.keeps_every_file(&index))
        || !index.search_manifests(table, &deltas.concat(), control).await?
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
/// first snapshot.
pub(crate) fn narrow(
    table: &Table,
    living: &AllRoots,
    end: &Root,
    index: &CandidateIndex,
) -> Option<Vec<(Root, Reach)>> {
    let own = living.branch(&table.branch)?;
    own.snapshots.first().filter(|first| first.is_same(end) && !first.hidden)?;
    let is_living_snapshot = |tag: &Root| {
        let position = usize::try_from(tag.id().saturating_sub(end.id())).ok();
        position
            .and_then(|position| own.snapshots.get(position))
            .is_some_and(|root| root.snapshot.is_same_commit(&tag.snapshot))
    };
    let is_candidate = |name: &String| index.candidates.find(&table.layout.manifests, name).is_some();

    let narrowed = Reach::of_all(living).into_iter().map(|(root, full)| {
        let full = Reach {
            changelog: full.changelog && root.snapshot.changelog_manifest_list.as_ref().is_some_and(is_candidate),
            ..full
        };
        let reach = match root.kind {
            _ if root.branch != table.branch => full,
            RootKind::Snapshot if root.id() == end.id() => Reach { files: Files::None, ..full },
            RootKind::Snapshot => Reach { files: Files::Added, follows_parent: true, ..full },
            RootKind::Tag if is_living_snapshot(&root) => Reach::default(),
            // No commit links any other tag to `end`, and its time proves nothing: a writer's clock can be wrong.
            RootKind::Tag | RootKind::Changelog => full,
        };
        (root, reach)
    });
    Some(narrowed.collect())
}

/// Has each snapshot searched in full whose base cannot be proved to hold the same candidates as its parent, which comes
/// just before it in `living`. The proof reads only rewritten manifests whose bounds admit a candidate.
pub(crate) async fn widen_where_unproven(
    table: &Table,
    index: &mut CandidateIndex,
    living: &mut [RootManifests],
    control: &Control,
) -> Result<()> {
    let steps = living.iter().zip(living.iter().skip(1));
    let rewrites: Vec<Option<Rewritten>> =
        steps.map(|(parent, child)| child.reach.follows_parent.then(|| Rewritten::between(parent, child))).collect();
    let rewritten: Vec<_> = rewrites.iter().flatten().flat_map(Rewritten::manifests).cloned().collect();
    index.search_manifests(table, &rewritten, control).await?;
    for (child, rewrite) in living.iter_mut().skip(1).zip(rewrites) {
        if rewrite.is_some_and(|rewrite| !rewrite.keeps_candidates(table, index)) {
            child.reach.files = Files::Live;
        }
    }
    Ok(())
}
