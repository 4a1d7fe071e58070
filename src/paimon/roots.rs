//! Roots are what keeps files alive: the snapshots, tags and long-lived changelogs of every branch.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

pub use super::format::file_names::{EARLIEST, LATEST};
use super::{
    MAIN_BRANCH, Table,
    format::{file_names::numbered, snapshot::Snapshot},
    reader::missing_part,
};
use crate::{
    Error, ErrorKind, Result,
    error::reason,
    report::{FileKind, FileRow, deleted},
    storage::{FileInfo, Listing, Location, Storage},
};

/// The table changed under a plan before anything was written, so the procedure can simply start again.
pub fn stale_plan(message: String) -> Error {
    Error::new(ErrorKind::Aborted, reason::STALE_PLAN, message)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RootKind {
    Snapshot,
    Changelog,
    Tag,
}

impl RootKind {
    /// Also the name of its directory, and the prefix of its files.
    pub fn name(self) -> &'static str {
        self.file_kind().name()
    }

    pub fn file_kind(self) -> FileKind {
        match self {
            Self::Snapshot => FileKind::Snapshot,
            Self::Changelog => FileKind::Changelog,
            Self::Tag => FileKind::Tag,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Root {
    pub branch: Arc<str>,
    pub kind: RootKind,
    /// The tag's name, or the id.
    pub name: String,
    pub location: Location,
    pub snapshot: Arc<Snapshot>,
    /// Below `EARLIEST`, where readers do not look. It may be of another lineage, or no longer whole.
    pub hidden: bool,
}

impl Root {
    pub fn id(&self) -> i64 {
        self.snapshot.id
    }

    /// The same file with the same commit in it. Names and ids are both reused.
    pub fn is_same(&self, other: &Root) -> bool {
        self.location == other.location && self.snapshot.is_same_commit(&other.snapshot)
    }

    /// The root's own file among a call's deletions. `fate` is as "expired".
    pub fn file_row(&self, fate: &str) -> FileRow {
        let (path, size_bytes) = (self.location.to_string(), self.snapshot.json.len() as u64);
        FileRow { path, kind: self.kind.file_kind(), size_bytes, reason: format!("{self} is {fate}") }
    }

    /// Its file, with that file's kind and size.
    pub(crate) fn file(&self) -> (Location, FileKind, u64) {
        (self.location.clone(), self.kind.file_kind(), self.snapshot.json.len() as u64)
    }

    /// Deletes its file alone, as one that the call reports.
    pub(crate) async fn delete(&self, storage: &Storage) -> Result<()> {
        let (file, kind, size) = self.file();
        storage.delete(&file).await.map(|()| deleted::count([(kind, size)]))
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)?;
        if &*self.branch != MAIN_BRANCH {
            write!(f, " of branch {}", self.branch)?;
        }
        Ok(())
    }
}

/// A listing of one branch's snapshots or changelogs, with its hints.
#[derive(Debug, Clone)]
pub struct Series {
    pub branch: Arc<str>,
    pub kind: RootKind,
    pub directory: Location,
    /// By id, hidden ones included.
    pub files: Vec<(i64, FileInfo)>,
    /// `EARLIEST`, if it names a file that exists.
    pub earliest_hint: Option<i64>,
    /// The hint files themselves.
    pub hints: Vec<FileInfo>,
}

/// A directory among the tags.
const SUCCESS_FILES: &str = "tag-success-file";

impl Series {
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = i64> + '_ {
        self.files.iter().map(|(id, _)| *id)
    }

    pub fn contains(&self, id: i64) -> bool {
        self.files.binary_search_by_key(&id, |(id, _)| *id).is_ok()
    }

    /// The first id that readers see.
    pub fn earliest(&self) -> Option<i64> {
        self.earliest_hint.or(self.ids().next())
    }

    pub fn latest(&self) -> Option<i64> {
        self.ids().next_back()
    }

    /// The runs of ids that are missing above the earliest, each as its first and last.
    pub fn holes(&self) -> Vec<(i64, i64)> {
        let visible = || self.ids().filter(|id| Some(*id) >= self.earliest());
        visible().zip(visible().skip(1)).filter(|(a, b)| a + 1 < *b).map(|(a, b)| (a + 1, b - 1)).collect()
    }
}

/// Where a streaming reader will go on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Consumer {
    pub id: String,
    pub next_snapshot: i64,
    pub file: FileInfo,
}

impl Table {
    pub fn root_directory(&self, branch: &str, kind: RootKind) -> Result<Location> {
        self.branch_directory(branch)?.join(kind.name())
    }

    /// Describes a root, whether or not its file exists.
    pub fn root(
        &self,
        branch: &Arc<str>,
        kind: RootKind,
        name: impl ToString,
        snapshot: Arc<Snapshot>,
    ) -> Result<Root> {
        let name = name.to_string();
        let location = self.root_directory(branch, kind)?.join(&format!("{}-{name}", kind.name()))?;
        Ok(Root { branch: branch.clone(), kind, name, location, snapshot, hidden: false })
    }

    /// Lists the snapshots or the changelogs of a branch.
    pub async fn series(&self, branch: &Arc<str>, kind: RootKind) -> Result<Series> {
        let directory = self.root_directory(branch, kind)?;
        let listed = self.storage.list(&directory).await?.files;
        let (hints, files): (Vec<_>, _) =
            listed.into_iter().partition(|file| [EARLIEST, LATEST].contains(&file.location.name()));
        let files = numbered(files, &format!("{}-", kind.name()));
        let mut series = Series { branch: branch.clone(), kind, directory, files, earliest_hint: None, hints };
        if !series.files.is_empty() {
            series.earliest_hint = self.read_hint(&series.directory, EARLIEST).await?.filter(|id| series.contains(*id));
        }
        Ok(series)
    }

    /// The snapshots of the table's own branch.
    pub async fn snapshots(&self) -> Result<Series> {
        self.series(&self.branch, RootKind::Snapshot).await
    }

    /// `None` if the hint is missing or is not a number.
    pub async fn read_hint(&self, directory: &Location, hint: &str) -> Result<Option<i64>> {
        let bytes = self.storage.read(&directory.child(hint)?).await?;
        Ok(bytes.and_then(|bytes| std::str::from_utf8(&bytes).ok()?.trim().parse().ok()))
    }

    pub async fn write_hint(&self, directory: &Location, hint: &str, id: i64) -> Result<()> {
        self.storage.put(&directory.child(hint)?, id.to_string()).await
    }

    /// Reads the listed roots whose ids are wanted. One that has gone since the listing is left out.
    pub async fn load(&self, series: &Series, wanted: impl Fn(i64) -> bool) -> Result<Vec<Root>> {
        let files: Vec<_> = series.files.iter().filter(|(id, _)| wanted(*id)).collect();
        let mut roots = self.load_numbered(&series.branch, series.kind, &files).await?;
        for root in &mut roots {
            root.hidden = Some(root.id()) < series.earliest_hint;
        }
        Ok(roots)
    }

    async fn load_numbered(&self, branch: &Arc<str>, kind: RootKind, files: &[&(i64, FileInfo)]) -> Result<Vec<Root>> {
        let files = files.iter().map(|(id, file)| (id.to_string(), file.clone())).collect();
        let roots = self.load_files(branch, kind, files).await?;
        match roots.iter().find(|root| root.name != root.id().to_string()) {
            Some(root) => {
                Err(Error::corrupt(format!("{} holds the id {}; restore it from a backup", root.location, root.id())))
            }
            None => Ok(roots),
        }
    }

    async fn load_files(&self, branch: &Arc<str>, kind: RootKind, files: Vec<(String, FileInfo)>) -> Result<Vec<Root>> {
        let known: Vec<_> = files.iter().map(|(_, file)| self.known_root(file)).collect();
        let unknown =
            files.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|((_, file), _)| file.location.clone());
        let mut read =
            self.all(unknown.collect(), |table, file| async move { table.read_root(&file).await }).await?.into_iter();
        let root = |((name, file), known): ((String, FileInfo), Option<_>)| {
            let snapshot = known.or_else(|| read.next().flatten())?;
            Some(Root { branch: branch.clone(), kind, name, location: file.location, snapshot, hidden: false })
        };
        Ok(files.into_iter().zip(known).filter_map(root).collect())
    }

    /// The newest snapshot of the table's own branch.
    pub async fn latest(&self) -> Result<Option<Root>> {
        let Some((latest, file)) = self.catalog.latest(&self.branch).await? else { return Ok(None) };
        let root = self.load_numbered(&self.branch, RootKind::Snapshot, &[&(latest, file)]).await?.pop();
        root.map(Some).ok_or_else(|| Error::conflict(format!("snapshot {latest} was removed while it was being read")))
    }

    /// Whether the root's file still holds its commit.
    pub async fn is_published(&self, root: &Root) -> Result<bool> {
        Ok(self.read_root(&root.location).await?.is_some_and(|now| now.is_same_commit(&root.snapshot)))
    }

    /// The error for a missing metadata file of a root. If the root itself has gone, an expiry came between.
    pub async fn lacking(&self, root: &Root, name: &str) -> Error {
        match (self.is_published(root).await, self.manifest_location(name)) {
            (Ok(false), _) => stale_plan(format!("{root} was removed meanwhile")),
            (Ok(true), Ok(file)) => missing_part(root, &file),
            (Err(error), _) | (_, Err(error)) => error,
        }
    }

    /// A branch's tag files, by name.
    pub async fn tag_files(&self, branch: &str) -> Result<Vec<(String, FileInfo)>> {
        self.named_files(&self.root_directory(branch, RootKind::Tag)?, "tag-").await
    }

    /// The files called `<prefix><name>`, by name. Java lets a name have a `/`, which puts the file in a directory.
    async fn named_files(&self, directory: &Location, prefix: &str) -> Result<Vec<(String, FileInfo)>> {
        let Listing { mut files, mut directories, .. } = self.list_named(directory, prefix).await?;
        files.retain(|file| !file.is_marker(&directories) && (file.size > 0 || file.location.name() != SUCCESS_FILES));
        directories.retain(|below| below.name() != SUCCESS_FILES);
        while let Some(below) = directories.pop() {
            let listing = self.list_named(&below, "").await?;
            let is_named =
                |file: &FileInfo| !file.location.name().ends_with(".tmp") && !file.is_marker(&listing.directories);
            files.extend(listing.files.into_iter().filter(is_named));
            directories.extend(listing.directories);
        }
        let name =
            |file: FileInfo| Some((file.location.relative_to(directory)?.strip_prefix(prefix)?.to_owned(), file));
        let mut files: Vec<_> = files.into_iter().filter_map(name).collect();
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    /// Reads listed tags. One that has gone since the listing is left out.
    pub async fn load_tags(&self, branch: &Arc<str>, files: Vec<(String, FileInfo)>) -> Result<Vec<Root>> {
        self.load_files(branch, RootKind::Tag, files).await
    }

    /// The tags of the table's own branch, by name.
    pub async fn tags(&self) -> Result<Vec<Root>> {
        self.load_tags(&self.branch, self.tag_files(&self.branch).await?).await
    }

    /// A branch's consumers, by name.
    pub async fn consumers(&self, branch: &str) -> Result<Vec<Consumer>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Position {
            next_snapshot: i64,
        }
        let decode = |json: bytes::Bytes| {
            let unreadable =
                |error| Error::corrupt(format!("it is not a consumer's JSON: {error}; reset or delete that consumer"));
            serde_json::from_slice::<Position>(&json).map_err(unreadable)
        };
        let files = self.named_files(&self.branch_directory(branch)?.join("consumer")?, "consumer-").await?;
        let read = self.all(files, move |table, (id, file)| async move {
            let position = table.read_settled(&file.location, decode).await?;
            Ok(position.map(|(position, file)| Consumer { id, next_snapshot: position.next_snapshot, file }))
        });
        Ok(read.await?.into_iter().flatten().collect())
    }
}
