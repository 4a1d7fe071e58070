//! Iceberg catalogs that keep only the name of each table's metadata file. We write the file, and they swap the name.

use std::fmt::Debug;

use async_trait::async_trait;

use super::{TableName, registry::Registry};
use crate::{
    Error, Result,
    iceberg::{Change, CommitOutcome, Metadata},
    storage::{Location, Storage},
};

#[must_use]
pub(crate) enum Swap {
    Landed,
    /// Another writer was first, and nothing has changed.
    Lost,
    /// The catalog may have acted, or may yet.
    Unknown(Error),
}

#[async_trait]
pub(crate) trait Pointer: Debug + Send + Sync {
    /// As [`Registry::names`].
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>>;

    /// The table's current metadata file, or `None` if there is no such table.
    async fn get(&self, name: &TableName) -> Result<Option<String>>;

    /// Makes `to` current if `from` still is. An error means that nothing has changed.
    async fn swap(&self, name: &TableName, from: &str, to: &Metadata) -> Result<Swap>;
}

#[derive(Debug)]
pub(crate) struct PointerRegistry<P> {
    pub pointer: P,
    pub storage: Storage,
}

impl<P> PointerRegistry<P> {
    /// Deletes the versions that fell out of the log, if the table asks for that.
    async fn tidy_after(&self, base: &Metadata, next: &Metadata) -> Result<()> {
        if base.flag("write.metadata.delete-after-commit.enabled") != Some(true) {
            return Ok(());
        }
        let table = Location::parse(&base.directory())?;
        let is_kept = |file: &str| next.metadata_log().iter().any(|entry| entry.metadata_file == file);
        for entry in base.metadata_log().iter().filter(|entry| !is_kept(&entry.metadata_file)) {
            let file = Location::parse(&entry.metadata_file)?;
            if file.is_inside(&table) && file.name().ends_with(".metadata.json") {
                self.storage.delete(&file).await?;
            }
        }
        Ok(())
    }
}

/// `00003-<uuid>.metadata.json` follows `00002-…`, and `00000-…` follows any other name.
fn next_file(base: &Metadata) -> Result<String> {
    let number = base.file.rsplit('/').next().and_then(|name| name.split_once('-')?.0.parse::<u32>().ok());
    let (number, codec) =
        (number.map_or(0, |number| number.saturating_add(1)), if base.is_gzipped() { ".gz" } else { "" });
    let directory = base.metadata_directory()?;
    Ok(format!("{}/{number:05}-{}{codec}.metadata.json", directory.trim_end_matches('/'), uuid::Uuid::new_v4()))
}

#[async_trait]
impl<P: Pointer> Registry for PointerRegistry<P> {
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>> {
        self.pointer.names(database).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        let mut missing = None;
        while let Some(file) = self.pointer.get(name).await? {
            // Its name is unique, so a file under `a/b` is the one that the catalog calls `a//b`.
            let stored = Location::parse(&Location::without_empty_segments(&file))?;
            if let Some(bytes) = self.storage.read(&stored).await? {
                return Metadata::parse(file, &bytes).map(Some);
            }
            Location::check_spelling(&file)?;
            // Writers that delete old versions may have overtaken us.
            if missing.replace(file.clone()).is_some_and(|before| before == file) {
                return Err(Error::corrupt(format!("{file} is missing, although the catalog names it")));
            }
        }
        Ok(None)
    }

    async fn commit(&self, name: &TableName, base: &Metadata, change: &Change) -> Result<CommitOutcome> {
        if !base.satisfies(&change.requirements) {
            return Ok(CommitOutcome::Conflict);
        }
        let next = base.apply(change, next_file(base)?)?;
        let file = Location::parse(&next.file)?;
        self.storage.put(&file, next.encode()?).await?;
        let not_landed = match self.pointer.swap(name, &base.file, &next).await {
            Ok(Swap::Landed) => {
                if let Err(error) = self.tidy_after(base, &next).await {
                    tracing::warn!(%error, "{file} was committed, but tidying after it failed");
                }
                return Ok(CommitOutcome::Landed(Box::new(next)));
            }
            Ok(Swap::Unknown(error)) => return Ok(CommitOutcome::Unknown(error)),
            // A server or a proxy that tries twice can lose to its own first attempt, and then the file is live.
            Ok(Swap::Lost) => match self.load(name).await {
                Ok(Some(now))
                    if now.file == next.file
                        || now.metadata_log().iter().any(|entry| entry.metadata_file == next.file) =>
                {
                    return Ok(CommitOutcome::Landed(Box::new(next)));
                }
                Ok(_) => Ok(CommitOutcome::Conflict),
                Err(error) => return Ok(CommitOutcome::Unknown(error)),
            },
            Err(error) => Err(error),
        };
        if let Err(error) = self.storage.delete(&file).await {
            tracing::warn!(%error, "the metadata file of a commit that did not land is left behind");
        }
        not_landed
    }
}
