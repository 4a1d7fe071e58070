//! Paimon's file-system catalog, for which the files of `snapshot/` are the truth.

use async_trait::async_trait;

use super::{
    catalog::{Commit, NewSnapshot, PaimonCatalog, RollbackTarget},
    format::{
        file_names::{EARLIEST, LATEST, branch_directory, numbered},
        snapshot::Snapshot,
    },
};
use crate::{
    Error, Result,
    report::{FileKind, deleted},
    storage::{CreateOutcome, FileInfo, Location, Storage},
};

#[derive(Debug)]
pub(crate) struct FileCatalog {
    pub storage: Storage,
    /// Unset for a table that lies in none.
    pub warehouse: Option<Location>,
    pub table: Location,
}

impl FileCatalog {
    fn directory(&self, branch: &str) -> Result<Location> {
        branch_directory(&self.table, branch)?.join("snapshot")
    }

    fn snapshot_file(&self, branch: &str, id: i64) -> Result<Location> {
        self.directory(branch)?.child(&format!("snapshot-{id}"))
    }

    pub(crate) async fn read(&self, branch: &str, id: i64) -> Result<Option<Snapshot>> {
        self.storage.read(&self.snapshot_file(branch, id)?).await?.map(Snapshot::decode).transpose()
    }

    async fn write_hint(&self, branch: &str, hint: &str, id: i64) -> Result<()> {
        self.storage.put(&self.directory(branch)?.child(hint)?, id.to_string()).await
    }
}

#[async_trait]
impl PaimonCatalog for FileCatalog {
    async fn latest(&self, branch: &str) -> Result<Option<(i64, FileInfo)>> {
        Ok(numbered(self.storage.list(&self.directory(branch)?).await?.files, "snapshot-").pop())
    }

    async fn commit(&self, branch: &str, NewSnapshot { snapshot, .. }: NewSnapshot<'_>) -> Result<Commit> {
        let file = self.snapshot_file(branch, snapshot.id)?;
        Ok(match self.storage.create_or_doubt(&file, snapshot.json.clone()).await? {
            CreateOutcome::Created => Commit::Landed(self.write_hint(branch, LATEST, snapshot.id).await.err()),
            CreateOutcome::Taken => Commit::Lost,
            CreateOutcome::Unknown(error) => Commit::Unknown(error),
        })
    }

    /// At every step readers find a whole snapshot: the target is written first, and the head goes back one at a time.
    async fn roll_back(&self, branch: &str, to: RollbackTarget<'_>) -> Result<()> {
        let (id, latest_hint) = (to.snapshot.id, self.directory(branch)?.child(LATEST)?);
        if to.withdrawn.iter().any(|withdrawn| withdrawn.id == id) {
            self.write_hint(branch, EARLIEST, id).await?;
        }
        if to.is_new {
            self.storage.put(&self.snapshot_file(branch, id)?, to.snapshot.json.clone()).await?;
        }
        self.storage.delete(&latest_hint).await?;
        for later in to.withdrawn {
            if later.id > id {
                self.storage.delete(&self.snapshot_file(branch, later.id)?).await?;
                deleted::count([(FileKind::Snapshot, later.json.len() as u64)]);
            }
        }
        if to.becomes_earliest {
            self.write_hint(branch, EARLIEST, id).await?;
        }
        self.write_hint(branch, LATEST, id).await?;
        let Some((newer, _)) = self.latest(branch).await?.filter(|(latest, _)| *latest != id) else { return Ok(()) };
        // With the hint in place, the writer's snapshot would be out of sight and its rows lost.
        self.storage.delete(&latest_hint).await?;
        Err(Error::conflict(format!(
            "a writer committed snapshot {newer} during the rollback, so that is the head now; stop the writer"
        )))
    }

    async fn neighbours(&self) -> Result<Vec<Location>> {
        let Some(warehouse) = &self.warehouse else { return Ok(Vec::new()) };
        let mut tables = Vec::new();
        for database in self.storage.list(warehouse).await?.directories {
            if database.name().ends_with(".db") {
                tables.extend(self.storage.list(&database).await?.directories);
            }
        }
        tables.retain(|location| *location != self.table);
        Ok(tables)
    }
}
