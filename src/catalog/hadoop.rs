//! Iceberg's Hadoop catalog: version N of a table is the file `metadata/vN.metadata.json` in its directory.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use bytes::Bytes;

use super::paimon_view;
use crate::{
    Error, Result,
    config::Metastore,
    error::reason,
    iceberg::{Change, CommitOutcome, Metadata, TableCatalog},
    storage::{CreateOutcome, Location, Storage},
};

const HINT: &str = "version-hint.text";
/// Hadoop's local file system rejects a file that no longer fits the checksum beside it.
const HINT_CHECKSUM: &str = ".version-hint.text.crc";

#[derive(Debug)]
pub(crate) struct HadoopTable {
    storage: Storage,
    directory: Location,
    metastore: Metastore,
    /// At the last look, the hint named an older version than the current one.
    hint_lags: AtomicBool,
    /// The version that was last read or written, with its file's bytes. A commit loads it several times.
    last: Mutex<Option<(Bytes, Metadata)>>,
}

/// What a table's metadata directory holds.
struct Versions {
    files: BTreeMap<u64, Location>,
    /// A metadata file named as other catalogs name theirs.
    foreign: Option<Location>,
}

impl HadoopTable {
    pub(crate) fn new(storage: &Storage, directory: Location, metastore: Metastore) -> Self {
        Self {
            storage: storage.clone(),
            directory,
            metastore,
            hint_lags: AtomicBool::new(false),
            last: Mutex::default(),
        }
    }

    /// Whether the directory holds an Iceberg table, whichever catalog owns it.
    pub(crate) async fn exists(&self) -> Result<bool> {
        let versions = self.versions().await?;
        Ok(!versions.files.is_empty() || versions.foreign.is_some())
    }

    /// The current version, or `None` if the directory holds no Iceberg table.
    pub(crate) async fn find(&self) -> Result<Option<Metadata>> {
        let versions = self.versions().await?;
        if let Some(file) = &versions.foreign {
            // Reading it would be no safer: the newest `vN` file is whatever the table was when it changed hands.
            return Err(self.foreign(&format!("{} was written through another catalog", file.name())));
        }
        let Some(newest) = versions.files.keys().next_back().copied() else { return Ok(None) };
        let hint = self.storage.read(&self.file(HINT)?).await?;
        let hinted = hint.and_then(|text| String::from_utf8_lossy(&text).trim().parse::<u64>().ok());
        // Java walks up from the hint, so it would not see a version that lies beyond a gap.
        if let Some(hinted) = hinted.filter(|version| versions.files.contains_key(version))
            && let Some(gap) = (hinted..newest).find(|version| !versions.files.contains_key(version))
        {
            return Err(Error::corrupt(format!(
                "{HINT} says {hinted}, version {gap} is missing and version {newest} exists, so the current version \
                 is in doubt; write the right number into {HINT}, or move the stray versions away"
            )));
        }
        self.hint_lags.store(hinted.is_some_and(|hinted| hinted < newest), Ordering::Relaxed);
        let file = versions.files.get(&newest).ok_or_else(|| Error::internal("the newest version is not listed"))?;
        let bytes = self.storage.read(file).await?;
        let bytes = bytes.ok_or_else(|| Error::conflict(format!("{file} was removed while the table was opened")))?;
        self.parse(file.to_string(), bytes).map(Some)
    }

    /// The name alone proves nothing: a table that is made again has the same ones.
    fn parse(&self, file: String, bytes: Bytes) -> Result<Metadata> {
        let last = self.last.lock().unwrap_or_else(PoisonError::into_inner).take();
        let metadata = match last.filter(|(known, last)| last.file == file && *known == bytes) {
            Some((_, same)) => same,
            None => Metadata::parse(file, &bytes)?,
        };
        self.remember(bytes, &metadata);
        Ok(metadata)
    }

    fn remember(&self, bytes: Bytes, metadata: &Metadata) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = Some((bytes, metadata.clone()));
    }

    fn file(&self, name: &str) -> Result<Location> {
        self.directory.join("metadata")?.child(name)
    }

    async fn versions(&self) -> Result<Versions> {
        let mut versions = Versions { files: BTreeMap::new(), foreign: None };
        for file in self.storage.list(&self.directory.join("metadata")?).await?.files {
            if let Some(version) = version_of(file.location.name()) {
                versions.files.insert(version, file.location);
            } else if is_foreign(file.location.name()) {
                versions.foreign = Some(file.location);
            }
        }
        Ok(versions)
    }

    fn foreign(&self, evidence: &str) -> Error {
        let message = format!("{} is not a table of a Hadoop catalog: {evidence}", self.directory);
        Error::precondition(reason::FOREIGN_CATALOG, message)
            .advise("Reach the table through the catalog that owns it, with `metastore` and `uri` in the configuration")
    }

    async fn write_hint(&self, version: u64) -> Result<()> {
        if self.directory.capabilities().checksum_files {
            self.storage.delete(&self.file(HINT_CHECKSUM)?).await?;
        }
        self.storage.put(&self.file(HINT)?, version.to_string()).await?;
        self.hint_lags.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// The version has landed, so nothing here can fail the commit. Java walks up from a stale hint.
    async fn tidy_after(&self, base: &Metadata, next: &Metadata, version: u64) -> Result<()> {
        self.write_hint(version).await?;
        if base.flag("write.metadata.delete-after-commit.enabled") == Some(true) {
            for dropped in base.metadata_log().iter().filter(|entry| !next.metadata_log().contains(entry)) {
                let name = dropped.metadata_file.rsplit('/').next().unwrap_or_default();
                if version_of(name).is_some_and(|old| old < version) {
                    self.storage.delete(&self.file(name)?).await?;
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableCatalog for HadoopTable {
    async fn load(&self) -> Result<Metadata> {
        let gone = || Error::not_found(reason::TABLE_NOT_FOUND, format!("the table at {} is gone", self.directory));
        self.find().await?.ok_or_else(gone)
    }

    async fn check_writable(&self, current: &Metadata) -> Result<()> {
        if self.metastore != Metastore::Filesystem {
            return Err(
                self.foreign(&format!("the configuration says that its metastore is {}", self.metastore.name()))
            );
        }
        paimon_view::refuse(&self.storage, current).await?;
        let declared = Location::parse(&current.directory())?;
        if !same_directory(&declared, &self.directory) {
            let message = format!("the table in {} says that it is at {declared}", self.directory);
            return Err(Error::precondition(reason::TABLE_MOVED, message)
                .advise("Iceberg paths are absolute, so a copied table still points at the original's files"));
        }
        Ok(())
    }

    /// Some readers go no further than the hint. The versions are listed afresh, so as not to undo a writer's hint.
    async fn catch_up(&self) -> Result<()> {
        if self.hint_lags.load(Ordering::Relaxed)
            && let Some((newest, _)) = self.versions().await?.files.pop_last()
        {
            self.write_hint(newest).await?;
        }
        Ok(())
    }

    async fn commit(&self, base: &Metadata, change: &Change) -> Result<CommitOutcome> {
        // A free name proves nothing on its own: writers that remove old versions may have passed it long ago.
        let current = self.load().await?;
        if current != *base || !base.satisfies(&change.requirements) {
            return Ok(CommitOutcome::Conflict);
        }
        self.check_writable(base).await?;
        let version = version_of(Location::parse(&base.file)?.name()).and_then(|version| version.checked_add(1));
        let version = version.ok_or_else(|| Error::corrupt(format!("no version can follow {}", base.file)))?;
        let file = self.file(&format!("v{version}{}.metadata.json", if base.is_gzipped() { ".gz" } else { "" }))?;

        // Other engines follow the metadata log, so it names files as the table spells its own location.
        let mut logged = base.clone();
        logged.file = format!("{}/metadata/{}", base.directory(), Location::parse(&base.file)?.name());
        let next = logged.apply(change, file.to_string())?;
        let bytes = Bytes::from(next.encode()?);
        match self.storage.create_or_doubt(&file, bytes.clone()).await? {
            CreateOutcome::Created => self.remember(bytes, &next),
            CreateOutcome::Taken => return Ok(CommitOutcome::Conflict),
            CreateOutcome::Unknown(error) => return Ok(CommitOutcome::Unknown(error)),
        }
        if let Err(error) = self.tidy_after(base, &next, version).await {
            tracing::warn!(%error, "version {version} of {} landed, but tidying after it failed", self.directory);
        }
        Ok(CommitOutcome::Landed(Box::new(next)))
    }
}

fn stem(name: &str) -> Option<&str> {
    [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"].iter().find_map(|ending| name.strip_suffix(ending))
}

fn version_of(name: &str) -> Option<u64> {
    stem(name)?.strip_prefix('v').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
}

/// `00003-<uuid>.metadata.json`. A bare `<uuid>.metadata.json` is a Hadoop commit that is under way.
fn is_foreign(name: &str) -> bool {
    let parts = stem(name).and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(number, rest)| number.parse::<u64>().is_ok() && uuid::Uuid::try_parse(rest).is_ok())
}

fn same_directory(a: &Location, b: &Location) -> bool {
    let resolved = |location: &Location| location.disk_path()?.canonicalize().ok();
    a == b || resolved(a).is_some_and(|path| Some(path) == resolved(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_version_that_was_written_anew_is_read_anew() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::new(&Default::default(), &[]).unwrap();
        let directory = Location::parse(folder.path().to_str().unwrap()).unwrap();
        let table = HadoopTable::new(&storage, directory, Metastore::Filesystem);
        for (name, at) in [("v1", 1), ("v1", 1), ("v1", 2), ("v2", 2)] {
            let document = serde_json::json!({
                "format-version": 1, "location": "/t", "last-updated-ms": at, "last-column-id": 0,
                "schema": {"type": "struct", "fields": []}, "partition-spec": [],
            });
            let file = table.file(&format!("{name}.metadata.json")).unwrap();
            storage.put(&file, document.to_string()).await.unwrap();
            let found = table.load().await.unwrap();
            assert_eq!((found.last_updated_ms(), found.file), (at, file.to_string()));
        }
    }

    #[test]
    fn file_names_tell_whose_they_are() {
        let uuid = "12345678-1234-4234-8234-123456789012";
        assert_eq!(["v7.metadata.json", "v7.gz.metadata.json", "v7.metadata.json.gz"].map(version_of), [Some(7); 3]);
        assert_eq!(["v+7.metadata.json", ".v7.metadata.json.crc", HINT].map(version_of), [None; 3]);
        assert!(is_foreign(&format!("00003-{uuid}.metadata.json")));
        assert!(!is_foreign(&format!("{uuid}.metadata.json")));
    }
}
