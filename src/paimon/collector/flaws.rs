//! For each root, the files that it needs and that are missing or damaged. Damage is a finding here, not an error.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::{
    candidate_index::CandidateIndex,
    candidates::{Candidate, Candidates, Id},
    reach::{Files, Reach, RootManifests, manifests_of},
    reached::find_reached,
    scan,
};
use crate::{
    ErrorKind, Result,
    invocation::Control,
    paimon::{
        Table,
        format::{manifest_list::ManifestMeta, options::Options},
        reader::ManifestList,
        roots::{Root, RootKind},
    },
    report::{FileKind, Flaw},
    storage::Location,
};

type Flaws = Vec<Arc<Flaw>>;

pub struct Subject {
    pub root: Root,
    /// Those of its branch.
    pub options: Option<Options>,
    /// A series can start with a copy of a tag, whose changelog went with its snapshot.
    pub starts_series: bool,
}

/// The answers are in the order of `subjects`.
pub async fn flaws(table: &Table, subjects: Vec<Subject>, control: &Control) -> Result<Vec<Flaws>> {
    let loaded = table.all(subjects, |table, subject| async move { read_lists(&table, subject).await }).await?;
    let (mut roots, mut flaws): (Vec<RootManifests>, Vec<Flaws>) = loaded.into_iter().unzip();
    let index = match CandidateIndex::gather(table, &roots, &[], control).await {
        Ok(index) if !roots.iter().any(|manifests| lacks_a_manifest(manifests, &index)) => index,
        Err(error) if error.kind != ErrorKind::DataLoss => return Err(error),
        _ => {
            let unusable = unusable_manifests(table, &roots).await?;
            roots.iter_mut().zip(&mut flaws).for_each(|(manifests, flaws)| leave_out(manifests, &unusable, flaws));
            CandidateIndex::gather(table, &roots, &[], control).await?
        }
    };

    // Few files are bad, so looking for just those again is what makes an answer for each root cheap.
    let (bad, by_candidate) = bad_files(table, &index, &roots, control).await?;
    if by_candidate.is_empty() {
        return Ok(flaws);
    }
    let mut index = CandidateIndex::of_listed(bad);
    index.search(table, &roots, control).await?;
    for (manifests, flaws) in roots.iter().zip(&mut flaws) {
        // A delta also names files that it deletes or compacts, which no reader of it opens.
        let streamed = manifests_of(&manifests.delta).filter(|_| manifests.reach.streamed_delta);
        let streamed = streamed.flat_map(|meta| index.hits(&meta.name)).filter(|hit| hit.added && !hit.compacted);
        let state = RootManifests { reach: Reach { streamed_delta: false, ..manifests.reach }, ..manifests.clone() };
        let reached = find_reached(table, &index, &[state])?;
        let needed = (0..by_candidate.len() as Id).filter(|id| reached.by(*id).is_some());
        let needed = needed.chain(streamed.map(|hit| hit.candidate));
        flaws.extend(needed.filter_map(|id| by_candidate.get(id as usize)).cloned());
    }
    Ok(flaws)
}

fn lacks_a_manifest(manifests: &RootManifests, index: &CandidateIndex) -> bool {
    let names = manifests.tree().chain(manifests_of(&manifests.changelog)).map(|meta| &*meta.name);
    names.chain(manifests.index_manifest()).any(|name| index.missing.contains(name))
}

/// Sorts the outcome of reading a file of the manifest directory.
fn usable<T>(table: &Table, name: &str, kind: FileKind, read: Result<Option<T>>) -> Result<Result<T, Arc<Flaw>>> {
    match read {
        Ok(Some(value)) => Ok(Ok(value)),
        Ok(None) => Ok(Err(Flaw::missing(table.manifest_location(name)?, kind))),
        Err(error) if error.kind == ErrorKind::DataLoss => {
            Ok(Err(Flaw::damaged(format!("{}/{name}", table.layout.manifests), kind, error)))
        }
        Err(error) => Err(error),
    }
}

async fn read_lists(
    table: &Table,
    Subject { root, options, starts_series }: Subject,
) -> Result<(RootManifests, Flaws)> {
    let mut reach = Reach { must_be_whole: false, ..Reach::of(&root, options.as_ref()) };
    let (snapshot, has_state, mut flaws) = (root.snapshot.clone(), root.kind != RootKind::Changelog, Flaws::new());
    let has_delta = has_state || reach.streamed_delta;
    let wanted = [
        (Some(&snapshot.base_manifest_list).filter(|_| has_state), snapshot.base_manifest_list_size, false),
        (Some(&snapshot.delta_manifest_list).filter(|_| has_delta), snapshot.delta_manifest_list_size, false),
        (
            snapshot.changelog_manifest_list.as_ref().filter(|_| reach.changelog),
            snapshot.changelog_manifest_list_size,
            starts_series,
        ),
    ];
    let mut lists = [None, None, None];
    for ((name, size, may_be_gone), list) in wanted.into_iter().zip(&mut lists) {
        let Some(name) = name else { continue };
        match usable(table, name, FileKind::ManifestList, table.read_list(name, size).await)? {
            Ok(read) => *list = Some(read),
            Err(flaw) if may_be_gone && flaw.damage.is_none() => {}
            Err(flaw) => flaws.push(flaw),
        }
    }
    let [base, delta, changelog] = lists;
    // Without the delta's DELETEs, files that are rightly gone would look live.
    if delta.is_none() {
        reach.files = Files::None;
    }
    Ok((RootManifests { root, reach, base, delta, changelog }, flaws))
}

/// By name.
async fn unusable_manifests(table: &Table, roots: &[RootManifests]) -> Result<HashMap<String, Arc<Flaw>>> {
    let listed = roots.iter().flat_map(|manifests| manifests.tree().chain(manifests_of(&manifests.changelog)));
    let listed: HashSet<Arc<ManifestMeta>> = listed.cloned().collect();
    let data = table.all(listed.into_iter().collect(), |table, meta: Arc<ManifestMeta>| async move {
        let read = scan::contents(&table, &meta, FileKind::Data).await;
        Ok(usable(&table, &meta.name, FileKind::Manifest, read)?.err().map(|flaw| (meta.name.to_string(), flaw)))
    });
    let indexes: HashSet<String> = roots.iter().filter_map(RootManifests::index_manifest).map(str::to_owned).collect();
    let indexes = table.all(indexes.into_iter().collect(), |table, name: String| async move {
        let read = scan::index_contents(&table, &name).await;
        Ok(usable(&table, &name, FileKind::IndexManifest, read)?.err().map(|flaw| (name, flaw)))
    });
    Ok(data.await?.into_iter().chain(indexes.await?).flatten().collect())
}

/// Moves the unusable manifests from a root to its flaws.
fn leave_out(manifests: &mut RootManifests, unusable: &HashMap<String, Arc<Flaw>>, flaws: &mut Flaws) {
    if let Some(flaw) = manifests.index_manifest().and_then(|name| unusable.get(name)) {
        flaws.push(flaw.clone());
        manifests.reach.indexes = false;
    }
    if manifests.tree().any(|meta| meta.deleted > 0 && unusable.contains_key(&*meta.name)) {
        manifests.reach.files = Files::None;
    }
    for list in [&mut manifests.base, &mut manifests.delta, &mut manifests.changelog].into_iter().flatten() {
        flaws.extend(list.manifests.iter().filter_map(|meta| unusable.get(&*meta.name)).cloned());
        let manifests = list.manifests.iter().filter(|meta| !unusable.contains_key(&*meta.name)).cloned().collect();
        *list = Arc::new(ManifestList { size: list.size, manifests });
    }
}

/// The files that some root reaches and that storage lacks, with the flaw of each. It lists directories, not files.
async fn bad_files(
    table: &Table,
    index: &CandidateIndex,
    roots: &[RootManifests],
    control: &Control,
) -> Result<(Candidates, Flaws)> {
    use FileKind::{ChangelogData, Data, DataExtra, Index, Statistics};
    let (reached, candidates) = (find_reached(table, index, roots)?, &index.candidates);
    let is_needed = |(id, file): &(Id, Candidate<'_>)| {
        reached.by(*id).is_some() && matches!(file.kind, Data | DataExtra | ChangelogData | Index | Statistics)
    };
    let needed = || candidates.files.iter().filter(is_needed);
    let directories: HashSet<Location> =
        needed().filter_map(|(_, file)| candidates.directory_of(&file)).cloned().collect();

    control.begin("listing files", directories.len());
    let list =
        |table: Table, directory: Location| async move { Ok((table.storage.list(&directory).await?, directory)) };
    let (mut listings, mut sizes) = (table.each(directories.into_iter().collect(), list), HashMap::default());
    while let Some((listing, directory)) = listings.try_next().await? {
        control.checkpoint()?;
        control.advance(1);
        let files = listing.files.iter();
        sizes.extend(files.filter_map(|file| Some((candidates.find(&directory, file.location.name())?, file.size))));
    }

    let (mut bad, mut flaws) = (Candidates::default(), Flaws::new());
    for (id, file) in needed() {
        // An index of unknown size has two possible places.
        let elsewhere = || candidates.named(file.name).find_map(|(twin, _)| sizes.get(&twin));
        let found = sizes.get(&id).or_else(|| (file.kind == Index && file.size.is_none()).then(elsewhere).flatten());
        let Some(directory) = candidates.directory_of(&file) else { continue };
        if let Some(flaw) =
            Flaw::of_size(format_args!("{directory}/{}", file.name), file.kind, found.copied(), file.size)
        {
            let directory = bad.add_directory(directory);
            bad.add(Candidate { directory, ..file })?;
            flaws.push(flaw);
        }
    }
    Ok((bad, flaws))
}
