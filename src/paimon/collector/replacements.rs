//! Checks that the files which replaced those of an expiry exist. If one is lost, the old files are its only copy.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    missing::lost_files,
    reach::{Reach, RootManifests, manifests_of},
    removal::Removal,
    scan,
};
use crate::{
    Result,
    invocation::Control,
    paimon::{
        Table,
        format::{manifest_list::ManifestMeta, options::Options},
        roots::{Root, stale_plan},
    },
    replacements::{CHECK_REPLACEMENTS, lost_among, refuse_if_any, regardless},
    report::FileKind,
    storage::Location,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replacements {
    Checked,
    Unchecked,
}

impl Replacements {
    /// Only a call's own `options` can turn the check off: a stored option would do so for good, and unseen.
    pub(crate) fn of_call(options: Option<&str>) -> Result<Self> {
        let is_off = Options::parse(options.unwrap_or_default())?.flag(CHECK_REPLACEMENTS)? == Some(false);
        Ok(if is_off { Self::Unchecked } else { Self::Checked })
    }
}

/// The commits after an expiry's oldest snapshot, up to the anchor, that replaced something: those that deleted a file
/// and, under a primary key, all the others too, since a new row hides the old one.
#[derive(Default)]
pub(super) struct ReplacingCommits {
    /// Their deltas. The entries must be among the candidates.
    pub manifests: Vec<Arc<ManifestMeta>>,
    /// Of the oldest snapshot, and of the anchor.
    index_manifests: Option<(Option<String>, String)>,
    is_keyed: bool,
}

impl ReplacingCommits {
    pub(super) async fn of(table: &Table, removal: &Removal, replacements: Replacements) -> Result<Self> {
        let (Replacements::Checked, Some((oldest, later)), Some(end)) =
            (replacements, removal.dying.split_first(), &removal.anchor)
        else {
            return Ok(Self::default());
        };
        let commits = later.iter().chain([end]).map(|root| (root.clone(), Reach { tree: true, ..Reach::default() }));
        let commits = RootManifests::load_all(table, commits.collect()).await?;
        let is_keyed = !table.schema.primary_keys.is_empty();
        let replacing = commits.iter().filter(|commit| is_keyed || commit.deleting_delta().next().is_some());
        let old_index = &oldest.snapshot.index_manifest;
        let new_index = end.snapshot.index_manifest.clone().filter(|name| Some(name) != old_index.as_ref());
        Ok(Self {
            manifests: replacing.flat_map(|commit| manifests_of(&commit.delta)).cloned().collect(),
            index_manifests: new_index.map(|name| (old_index.clone(), name)),
            is_keyed,
        })
    }

    /// Asks for each file that the commits added and that stays. `goes` tells the candidates that do not.
    pub(super) async fn check(
        &self,
        table: &Table,
        index: &CandidateIndex,
        goes: impl Fn(Id) -> bool,
        control: &Control,
    ) -> Result<()> {
        let candidates = &index.candidates;
        let hits = self.manifests.iter().flat_map(|meta| index.hits(&meta.name));
        let added: HashSet<Id> =
            hits.filter(|hit| hit.added && !goes(hit.candidate)).map(|hit| hit.candidate).collect();
        let added = added.into_iter().filter_map(|id| candidates.files.get(id));
        let mut files: Vec<_> = added.filter_map(|file| Some((candidates.location(&file)?, file.size))).collect();
        if self.is_keyed || candidates.files.iter().any(|(id, file)| file.kind == FileKind::Index && goes(id)) {
            files.extend(self.new_index_files(table, index).await?);
        }
        if lost_among(&table.storage, files, control).await?.is_empty() {
            return Ok(());
        }
        // A later commit may have dropped the lost file, or replaced it in turn. So the latest snapshot decides.
        check_latest(table, None, &regardless(), control).await
    }

    async fn new_index_files(&self, table: &Table, index: &CandidateIndex) -> Result<Vec<(Location, Option<u64>)>> {
        let Some((oldest, end)) = &self.index_manifests else { return Ok(Vec::new()) };
        let contents = scan::index_contents(table, end).await?.unwrap_or_default();
        let old: HashSet<Id> = oldest.iter().flat_map(|name| index.hits(name)).map(|hit| hit.candidate).collect();
        let is_old = |name: &str| index.candidates.named(name).any(|(id, _)| old.contains(&id));
        // An index of unknown size has two possible places.
        let new = contents
            .files
            .iter()
            .filter(|(_, file)| file.kind == FileKind::Index && file.size.is_some() && !is_old(file.name));
        let directories = &contents.directories.locations;
        let new = new.filter_map(|(_, file)| {
            Some((directories.get(file.directory as usize)?.child(file.name).ok()?, file.size))
        });
        Ok(new.collect())
    }
}

/// For tags that are due. One that has outlived its snapshot was replaced by all that the latest has gained since.
pub(crate) async fn check_tags_replaced(table: &Table, tags: &[Root], control: &Control) -> Result<()> {
    let Some(oldest) = tags.iter().min_by_key(|tag| tag.id()) else { return Ok(()) };
    if table.snapshots().await?.earliest() <= Some(oldest.id()) {
        return Ok(());
    }
    let way_on = format!("To remove {oldest} regardless, call delete_tag");
    check_latest(table, Some(oldest), &way_on, control).await
}

async fn check_latest(table: &Table, since: Option<&Root>, way_on: &str, control: &Control) -> Result<()> {
    let Some(latest) = table.latest().await? else { return Ok(()) };
    let lost = lost_files(table, &latest, since, control).await?;
    if !lost.is_empty() && !table.is_published(&latest).await? {
        return Err(stale_plan(format!("{latest} was removed meanwhile")));
    }
    refuse_if_any(lost, way_on)
}
