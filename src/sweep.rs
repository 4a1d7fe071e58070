//! Where a collector may delete files, and the order in which it does.

use foldhash::{HashMap, HashSet};

use crate::{
    Result,
    invocation::Control,
    report::{FileKind, FileList},
    storage::{Location, Storage},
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
            let checksums: Vec<_> =
                (start..end).filter_map(|position| checksum_of(&files.location(position)?)).collect();
            storage.delete_all(checksums, &Control::default()).await.complete()?;
        }
        let wave: Box<dyn Iterator<Item = Location> + Send> =
            Box::new((start..end).filter_map(|position| files.location(position)));
        let deletion = storage.delete_all(wave, control).await;
        deletion.complete()?;
        gone.extend(deletion.missing);
        start = end;
    }
    Ok(gone)
}

/// Hadoop keeps a checksum beside each local file, and deletes the two together.
fn checksum_of(file: &Location) -> Option<Location> {
    const LONGEST_NAME: usize = 255;
    let name = file.capabilities().checksum_files.then(|| format!(".{}.crc", file.name()))?;
    file.parent().filter(|_| name.len() <= LONGEST_NAME)?.child(&name).ok()
}
