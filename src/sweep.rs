//! Where a collector may delete files, and the order in which it does.

use foldhash::{HashMap, HashSet};

use crate::{
    Result,
    invocation::Control,
    report::{FileKind, FileList, deleted},
    storage::{Deletion, Location, Storage},
};

/// Where a directory really is. A link inside a table can lead anywhere.
pub(crate) fn resolved(directory: &Location) -> Location {
    let real = directory.disk_path().and_then(|path| path.canonicalize().ok());
    real.and_then(|path| Location::parse(path.to_str()?).ok()).unwrap_or_else(|| directory.clone())
}

/// Some directories, and all that really lies in them.
pub(crate) struct Bounds {
    roots: Vec<Location>,
    known: HashMap<Location, bool>,
}

impl Bounds {
    pub(crate) fn of<'a>(roots: impl IntoIterator<Item = &'a Location>) -> Self {
        let roots = roots.into_iter().flat_map(|root| [root.clone(), resolved(root)]).collect();
        Self { roots, known: HashMap::default() }
    }

    /// A file that is itself a link counts where the link is, since deleting it removes only the link.
    pub(crate) fn contain(&mut self, file: &Location) -> bool {
        file.parent().is_some_and(|directory| self.contain_directory(&directory))
    }

    /// One of the files that lie outside, if any does.
    pub(crate) fn one_outside<'a>(&mut self, files: impl IntoIterator<Item = &'a Location>) -> Option<&'a Location> {
        let mut seen = HashSet::default();
        files.into_iter().find(|file| seen.insert(file.directory_key()) && !self.contain(file))
    }

    pub(crate) fn contain_directory(&mut self, directory: &Location) -> bool {
        *self.known.entry(directory.clone()).or_insert_with(|| {
            let real = resolved(directory);
            self.roots.iter().any(|root| real == *root || real.is_inside(root))
        })
    }
}

/// Files that go, in the order of their kinds' waves.
pub(crate) trait Waves: FileList {
    /// Whether their writers leave Hadoop's checksum files, on a store that has such files.
    const HAVE_CHECKSUMS: bool;

    fn kind_and_size(&self, position: usize) -> Option<(FileKind, u64)>;

    fn location(&self, position: usize) -> Option<Location>;
}

/// Stops after a wave that is not complete: its manifests are how the next call finds what is left. Returns the files
/// that were already gone.
pub(crate) async fn delete_in_waves<W: Waves>(
    storage: &Storage,
    files: &W,
    control: &Control,
) -> Result<HashSet<Location>> {
    control.begin("deleting files", files.count());
    let wave_at = |position: usize| files.kind_and_size(position).map(|(kind, _)| kind.wave());
    let (mut start, mut gone) = (0, HashSet::default());
    while start < files.count() {
        control.checkpoint()?;
        let end = (start..files.count()).find(|next| wave_at(*next) != wave_at(start)).unwrap_or(files.count());
        if W::HAVE_CHECKSUMS {
            let checksums: Box<dyn Iterator<Item = Location> + Send> =
                Box::new((start..end).filter_map(|position| checksum_of(&files.location(position)?)));
            storage.delete_all(checksums, &Control::default()).await.complete()?;
        }
        let wave: Box<dyn Iterator<Item = Location> + Send> =
            Box::new((start..end).filter_map(|position| files.location(position)));
        let deletion = storage.delete_all(wave, control).await;
        let left = not_removed(&deletion);
        let went =
            |position: &usize| left.is_empty() || files.location(*position).is_some_and(|file| !left.contains(&file));
        deleted::count((start..end).filter(went).filter_map(|position| files.kind_and_size(position)));
        deletion.complete()?;
        gone.extend(deletion.missing);
        start = end;
    }
    Ok(gone)
}

/// Deletes files that the call's report will list, each given with its kind and size, in no particular order.
pub(crate) async fn delete_reported(
    storage: &Storage,
    files: Vec<(Location, FileKind, u64)>,
    control: &Control,
) -> Result<()> {
    let locations: Vec<_> = files.iter().map(|(file, ..)| file.clone()).collect();
    let deletion = storage.delete_all(locations, control).await;
    let left = not_removed(&deletion);
    deleted::count(files.iter().filter(|(file, ..)| !left.contains(file)).map(|(_, kind, size)| (*kind, *size)));
    deletion.complete()
}

fn not_removed(deletion: &Deletion) -> HashSet<&Location> {
    deletion.missing.iter().chain(&deletion.refused).collect()
}

/// Hadoop keeps a checksum beside each local file, and deletes the two together.
fn checksum_of(file: &Location) -> Option<Location> {
    const LONGEST_NAME: usize = 255;
    let name = file.capabilities().checksum_files.then(|| format!(".{}.crc", file.name()))?;
    file.parent().filter(|_| name.len() <= LONGEST_NAME)?.child(&name).ok()
}
