//! Checks that the files which roots need are really there.

use foldhash::{HashMap, HashSet};

use super::{
    candidate_index::CandidateIndex,
    reach::{Files, Reach, RootManifests},
    reached::find_reached,
};
use crate::{
    Error, ErrorKind, Result,
    error::reason,
    invocation::Control,
    paimon::{
        Table,
        roots::{Root, RootKind},
    },
    replacements::is_lost,
    report::{FileKind, sample},
    storage::Location,
};

/// The files without which a reader of one of `roots` would fail. It lists directories, not files.
pub async fn missing_files(table: &Table, roots: &[Root], control: &Control) -> Result<Vec<Location>> {
    lacking(table, roots, None, |found, _| found.is_none(), control).await
}

/// The files of `root` that are missing or cut short. Those that `older` has too are not looked for.
pub(super) async fn lost_files(
    table: &Table,
    root: &Root,
    older: Option<&Root>,
    control: &Control,
) -> Result<Vec<Location>> {
    lacking(table, std::slice::from_ref(root), older, is_lost, control).await
}

/// `is_bad` is given a file's size in the store and in the metadata.
async fn lacking(
    table: &Table,
    roots: &[Root],
    older: Option<&Root>,
    is_bad: fn(Option<u64>, Option<u64>) -> bool,
    control: &Control,
) -> Result<Vec<Location>> {
    let reach = |root: &Root| match root.kind {
        RootKind::Changelog => Reach { changelog: true, ..Reach::default() },
        _ => Reach { tree: true, files: Files::Live, indexes: true, ..Reach::default() },
    };
    let listed = RootManifests::load_all(table, roots.iter().map(|root| (root.clone(), reach(root))).collect()).await?;
    let mut index = CandidateIndex::gather(table, &listed, &[], control).await?;
    let mut missing = index.missing.iter().map(|name| table.manifest_location(name)).collect::<Result<Vec<_>>>()?;
    let reached = find_reached(table, &index, &listed)?;
    let older =
        RootManifests::load_all(table, older.iter().map(|root| ((*root).clone(), reach(root))).collect()).await?;
    index.search(table, &older, control).await?;
    let shared = find_reached(table, &index, &older)?;
    let is_wanted = |id| reached.by(id).is_some() && shared.by(id).is_none();

    // Metadata has just been read. An index of unknown size has two possible places.
    let is_checked = |kind, size: Option<u64>| match kind {
        FileKind::Index => size.is_some(),
        _ => matches!(kind, FileKind::Data | FileKind::DataExtra | FileKind::ChangelogData),
    };
    let candidates = index.candidates;
    let needed = candidates.files.iter().filter(|(id, file)| is_wanted(*id) && is_checked(file.kind, file.size));
    let needed: Vec<_> = needed.collect();
    let directories: HashSet<Location> =
        needed.iter().filter_map(|(_, file)| candidates.directory_of(file)).cloned().collect();
    let sought = candidates.clone();
    let present = table.all(directories.into_iter().collect(), move |table, directory: Location| {
        let candidates = sought.clone();
        async move {
            let files = table.storage.list(&directory).await?.files;
            let sizes =
                files.iter().filter_map(|file| Some((candidates.find(&directory, file.location.name())?, file.size)));
            Ok(sizes.collect::<Vec<_>>())
        }
    });
    let sizes: HashMap<_, _> = present.await?.into_iter().flatten().collect();
    let bad = needed.iter().filter(|(id, file)| is_bad(sizes.get(id).copied(), file.size));
    missing.extend(bad.filter_map(|(_, file)| candidates.location(file)));
    Ok(missing)
}

/// Refuses to publish roots that could not be read. `what` names them.
pub async fn check_whole(table: &Table, roots: &[Root], what: &str, control: &Control) -> Result<()> {
    match &lacking(table, roots, None, is_lost, control).await?[..] {
        [] => Ok(()),
        missing => Err(Error::new(
            ErrorKind::FailedPrecondition,
            reason::FILES_GONE,
            format!(
                "{what} can no longer be read, because {} of the files are gone or cut short: {}",
                missing.len(),
                sample(missing.iter().take(3))
            ),
        )),
    }
}
