//! Looks at the living roots as they are now, and finds which candidates they need.

use std::time::Duration;

use super::{
    candidate_index::CandidateIndex,
    reach::{Reach, RootManifests},
    reached::{Reached, find_reached},
    shortcut,
};
use crate::{
    Result,
    error::reason,
    invocation::Control,
    paimon::{
        Table,
        all_roots::AllRoots,
        reader::missing_part,
        roots::{Root, RootKind},
    },
};

/// Java's own expiry removes snapshot files last, so a root that lacks a part may be about to go.
const WAITS_MILLIS: [u64; 4] = [50, 200, 600, 1200];

pub(crate) struct LiveFiles {
    /// Every root that was published.
    pub all_roots: AllRoots,
    pub living: Vec<RootManifests>,
    pub held: Reached,
}

/// `choose` picks the living roots from all that are published, and what to look at in each.
pub(crate) async fn find_live(
    table: &Table,
    index: &mut CandidateIndex,
    mut all_roots: Option<AllRoots>,
    choose: impl Fn(&AllRoots, &CandidateIndex) -> Result<Vec<(Root, Reach)>>,
    control: &Control,
) -> Result<LiveFiles> {
    let mut waits = WAITS_MILLIS.into_iter();
    loop {
        let all_roots = match all_roots.take() {
            Some(all_roots) => all_roots,
            None => AllRoots::take(table).await?,
        };
        let roots = choose(&all_roots, index)?;
        match (examine(table, index, roots, control).await, waits.next()) {
            (Ok(living), _) => return Ok(LiveFiles { held: find_reached(table, index, &living)?, all_roots, living }),
            (Err(error), Some(wait)) if error.reason == reason::FILE_MISSING => {
                tokio::time::sleep(Duration::from_millis(wait)).await
            }
            (Err(error), _) => return Err(error),
        }
    }
}

async fn examine(
    table: &Table,
    index: &mut CandidateIndex,
    roots: Vec<(Root, Reach)>,
    control: &Control,
) -> Result<Vec<RootManifests>> {
    let mut living = RootManifests::load_all(table, roots).await?;
    shortcut::widen_where_unproven(table, index, &mut living, control).await?;
    index.search(table, &living, control).await?;
    check_ends(table, index, &living).await?;
    Ok(living)
}

/// History is the way back from a damaged head, so none of it goes unless the manifests of the oldest and newest
/// remaining snapshots are there and whole, whether or not the decision needed them.
async fn check_ends(table: &Table, index: &mut CandidateIndex, living: &[RootManifests]) -> Result<()> {
    let is_own_snapshot = |manifests: &&RootManifests| {
        manifests.root.kind == RootKind::Snapshot
            && manifests.root.branch == table.branch
            && manifests.reach.must_be_whole
    };
    let mut own = living.iter().filter(is_own_snapshot);
    let mut unread = Vec::new();
    for manifests in own.next().into_iter().chain(own.next_back()) {
        let written = manifests.tree().filter(|meta| !table.is_draft(&meta.name));
        unread.extend(written.map(|meta| (manifests.root.clone(), meta.clone())));
    }
    unread.retain(|(_, meta)| !index.has_read(&meta.name) && !index.probed.contains(&meta.name));
    unread.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    unread.dedup_by(|a, b| a.1.name == b.1.name);
    let probed = table.all(unread, |table, (root, meta)| async move {
        match table.probe_manifest(&meta).await.map_err(|error| error.at(&root))? {
            true => Ok(meta.name.clone()),
            false => Err(missing_part(&root, &table.manifest_location(&meta.name)?)),
        }
    });
    index.probed.extend(probed.await?);
    Ok(())
}
