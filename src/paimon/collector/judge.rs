//! Looks at the living roots as they are now, and finds which candidates they need.

use std::time::Duration;

use super::{
    census::Census,
    reach::{Outline, Reach},
    shortcut,
    tally::{Reached, tally},
};
use crate::{
    Result,
    error::reason,
    invocation::Control,
    paimon::{
        Table,
        reader::missing_part,
        roots::{Root, RootKind},
        survey::Survey,
    },
};

/// Java's own expiry removes snapshot files last, so a root that lacks a part may be about to go.
const WAITS_MILLIS: [u64; 4] = [50, 200, 600, 1200];

pub(crate) struct Verdict {
    /// Every root that was published.
    pub survey: Survey,
    pub living: Vec<Outline>,
    pub held: Reached,
}

/// `choose` picks the living roots from a survey, and what to look at in each.
pub(crate) async fn judge(
    table: &Table,
    census: &mut Census,
    mut survey: Option<Survey>,
    choose: impl Fn(&Survey, &Census) -> Result<Vec<(Root, Reach)>>,
    control: &Control,
) -> Result<Verdict> {
    let mut waits = WAITS_MILLIS.into_iter();
    loop {
        let survey = match survey.take() {
            Some(survey) => survey,
            None => Survey::take(table).await?,
        };
        let roots = choose(&survey, census)?;
        match (examine(table, census, roots, control).await, waits.next()) {
            (Ok(living), _) => return Ok(Verdict { held: tally(table, census, &living)?, survey, living }),
            (Err(error), Some(wait)) if error.reason == reason::FILE_MISSING => {
                tokio::time::sleep(Duration::from_millis(wait)).await
            }
            (Err(error), _) => return Err(error),
        }
    }
}

async fn examine(
    table: &Table,
    census: &mut Census,
    roots: Vec<(Root, Reach)>,
    control: &Control,
) -> Result<Vec<Outline>> {
    let mut living = Outline::load_all(table, roots).await?;
    shortcut::widen_where_unproven(table, census, &mut living);
    census.search(table, &living, control).await?;
    check_ends(table, census, &living).await?;
    Ok(living)
}

/// History is the way back from a damaged head, so none of it goes unless the manifests of the oldest and newest
/// remaining snapshots are there and whole, whether or not the decision needed them.
async fn check_ends(table: &Table, census: &mut Census, living: &[Outline]) -> Result<()> {
    let is_own_snapshot = |outline: &&Outline| {
        outline.root.kind == RootKind::Snapshot && outline.root.branch == table.branch && outline.reach.must_be_whole
    };
    let mut own = living.iter().filter(is_own_snapshot);
    let mut unread = Vec::new();
    for outline in own.next().into_iter().chain(own.next_back()) {
        let manifests = outline.tree().filter(|meta| !table.is_draft(&meta.name));
        unread.extend(manifests.map(|meta| (outline.root.clone(), meta.clone())));
    }
    unread.retain(|(_, meta)| !census.has_read(&meta.name) && !census.probed.contains(&meta.name));
    unread.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    unread.dedup_by(|a, b| a.1.name == b.1.name);
    let probed = table.all(unread, |table, (root, meta)| async move {
        match table.probe_manifest(&meta).await.map_err(|error| error.at(&root))? {
            true => Ok(meta.name.clone()),
            false => Err(missing_part(&root, &table.manifest_location(&meta.name)?)),
        }
    });
    census.probed.extend(probed.await?);
    Ok(())
}
