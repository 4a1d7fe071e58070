//! Checks that the files which replaced those of an expiry exist. If one is lost, the old files are its only copy.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    missing::missing_files,
    reach::{Reach, RootManifests},
    removal::Removal,
    scan,
};
use crate::{
    Error, ErrorKind, Result,
    error::reason,
    invocation::Control,
    paimon::{
        Table,
        format::{manifest_list::ManifestMeta, options::Options},
    },
    report::{FileKind, sample},
    storage::Location,
};

const CHECK_REPLACEMENTS: &str = "lakeside.check-replacements";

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

/// The commits whose deletes an expiry carries out: those after its oldest snapshot, up to the anchor.
#[derive(Default)]
pub(super) struct ReplacingCommits {
    /// Their deltas. The entries must be among the candidates.
    pub manifests: Vec<Arc<ManifestMeta>>,
    /// Of the oldest snapshot, and of the anchor.
    index_manifests: Option<(String, String)>,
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
        Ok(Self {
            manifests: commits.iter().flat_map(RootManifests::deleting_delta).cloned().collect(),
            index_manifests: oldest.snapshot.index_manifest.clone().zip(end.snapshot.index_manifest.clone()),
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
        let mut files: Vec<Location> =
            added.into_iter().filter_map(|id| candidates.location(&candidates.files.get(id)?)).collect();
        if candidates.files.iter().any(|(id, file)| file.kind == FileKind::Index && goes(id)) {
            files.extend(self.new_index_files(table, index).await?);
        }
        control.checkpoint()?;
        let found = table.all(files, |table, file| async move { Ok(table.storage.head(&file).await?.is_some()) });
        if found.await?.contains(&false) { check_latest(table, control).await } else { Ok(()) }
    }

    async fn new_index_files(&self, table: &Table, index: &CandidateIndex) -> Result<Vec<Location>> {
        let Some((oldest, end)) = &self.index_manifests else { return Ok(Vec::new()) };
        let contents = scan::index_contents(table, end).await?.unwrap_or_default();
        let old: HashSet<Id> = index.hits(oldest).iter().map(|hit| hit.candidate).collect();
        let is_old = |name: &str| index.candidates.named(name).any(|(id, _)| old.contains(&id));
        // An index of unknown size has two possible places.
        let new = contents
            .files
            .iter()
            .filter(|(_, file)| file.kind == FileKind::Index && file.size.is_some() && !is_old(file.name));
        let directories = &contents.directories.locations;
        Ok(new.filter_map(|(_, file)| directories.get(file.directory as usize)?.child(file.name).ok()).collect())
    }
}

/// A later commit may have dropped the lost file, or replaced it in turn. So the latest snapshot decides.
async fn check_latest(table: &Table, control: &Control) -> Result<()> {
    let Some(latest) = table.latest().await? else { return Ok(()) };
    let missing = missing_files(table, std::slice::from_ref(&latest), control).await?;
    if missing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{latest} needs files that are missing ({}), and the expiry would delete files that may hold the only copy of \
         their rows. Restore them, or roll back to a snapshot that `verify` finds whole. To expire regardless, call \
         expire_snapshots with options => '{CHECK_REPLACEMENTS}=false'",
        sample(&missing)
    );
    Err(Error::new(ErrorKind::DataLoss, reason::FILE_MISSING, message))
}
