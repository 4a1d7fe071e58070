//! Writes a plan, and plans again until the metadata needs no change.
//!
//! Nothing locks the metadata file, so a writer or another Lakeside can undo an edit. But a writer reads its base
//! after making its Paimon snapshot, and every Lakeside looks again after writing. So once the latest snapshot's
//! metadata is seen to be right, whatever follows is built on it.

use super::{
    Change, View,
    metadata::Listed,
    plan::Plan,
    rest_copy::Difference,
    state::{RETIRE_PENDING, State, VERSION_HINT, kept_changing},
};
use crate::{Result, invocation::Invocation, paimon::roots::Root, report::Report, storage::Creation};

const ATTEMPTS: usize = 20;

/// What the plans so far have left to clean up.
pub(crate) struct Written {
    dropped: Vec<Listed>,
    may_clean: bool,
}

impl Default for Written {
    fn default() -> Self {
        Self { dropped: Vec::new(), may_clean: true }
    }
}

impl View {
    pub(super) async fn settle(
        &self,
        change: &Change<'_>,
        mut written: Written,
        call: &Invocation,
        report: &mut Report,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let state = self.state(Some(call.now())).await?;
            let mut plan = self.plan(&state, change, call).await?;
            if plan.writes {
                self.write(&state, plan, &mut written, call, report).await?;
                continue;
            }
            if let Some(head) = &plan.head
                && self.table.read_hint(&self.settings.directory, VERSION_HINT).await? != Some(head.id())
                && self.point_at(head).await?
            {
                continue;
            }
            if let Some(head) = &plan.head
                && self.point_metastore_at(head).await?
            {
                continue;
            }
            if self.update_copy(&plan, call).await? {
                continue;
            }
            report.absorb(std::mem::take(&mut plan.notes));
            if written.may_clean {
                self.clean(&state, &plan, &written.dropped, call, report).await;
            }
            return Ok(());
        }
        Err(kept_changing())
    }

    pub(super) async fn write(
        &self,
        state: &State,
        mut plan: Plan,
        written: &mut Written,
        call: &Invocation,
        report: &mut Report,
    ) -> Result<()> {
        let (Some(metadata), Some(head)) = (&plan.metadata, &plan.head) else { return Ok(()) };
        let drafts = std::mem::take(&mut plan.drafts).into_iter().map(|(name, bytes)| Ok((self.file(&name)?, bytes)));
        let drafts = drafts.collect::<Result<Vec<_>>>()?;
        let files: Vec<_> = drafts.iter().map(|(file, _)| file.clone()).collect();
        self.table.all(drafts, |table, (file, bytes)| async move { table.storage.put(&file, bytes).await }).await?;

        let (storage, file) = (&self.table.storage, self.version_file(head.id())?);
        if !plan.moves || state.versions.contains(&head.id()) {
            storage.put(&file, metadata.to_bytes()?).await?;
        } else if storage.create(&file, metadata.to_bytes()?).await? == Creation::Taken {
            // Someone else published the same snapshot. Files that stay are found by a later clean-up.
            storage.delete_all(files, &Default::default()).await;
            return Ok(());
        }
        // If the table has moved on after a rollback, the writer's version has the number of an abandoned one.
        if plan.moves && self.point_at(head).await? {
            self.point_metastore_at(head).await?;
            // A writer that commits first finds the copy behind, and drops it to make it anew.
            self.update_copy(&plan, call).await?;
            self.retire_versions(head, state).await?;
        }
        written.dropped.extend(plan.dropped);
        written.may_clean &= plan.may_clean;
        report.absorb(plan.notes);
        Ok(())
    }

    /// Makes the hint name the head, unless the table has moved on. Says whether it did.
    async fn point_at(&self, head: &Root) -> Result<bool> {
        if !self.table.latest().await?.is_some_and(|latest| latest.is_same(head)) {
            return Ok(false);
        }
        self.table.write_hint(&self.settings.directory, VERSION_HINT, head.id()).await?;
        Ok(true)
    }

    /// The same for the entries in a Hive metastore. Says whether one of them named another version.
    async fn point_metastore_at(&self, head: &Root) -> Result<bool> {
        let Some(pointers) = &self.pointers else { return Ok(false) };
        // Read first, so that a pointer which a writer has moved on is never taken for one that lags.
        let entries = pointers.read(&self.settings.directory).await?;
        if !self.table.latest().await?.is_some_and(|latest| latest.is_same(head)) {
            return Ok(false);
        }
        pointers.move_to(entries, self.version_file(head.id())?.name()).await
    }

    /// Says whether the REST catalog was sent a commit.
    async fn update_copy(&self, plan: &Plan, call: &Invocation) -> Result<bool> {
        let (Some(copy), Some(metadata), true) = (&self.copy, &plan.metadata, plan.updates_copy) else {
            return Ok(false);
        };
        match copy.difference(metadata, call.now()).await? {
            Difference::Commit(commit) => copy.update(commit).await.map(|()| true),
            _ => Ok(false),
        }
    }

    /// Deletes the versions above the head, to which readers would probe, and those that Paimon would rotate out.
    async fn retire_versions(&self, head: &Root, state: &State) -> Result<()> {
        // An outside catalog still points at an older version.
        let previous = self.settings.previous_versions.filter(|_| self.settings.outside.is_none());
        let goes = |version: &&i64| **version > head.id() || previous.is_some_and(|kept| **version < head.id() - kept);
        let files = state.versions.iter().filter(goes).map(|version| self.version_file(*version));
        self.table.storage.delete_all(files.collect::<Result<Vec<_>>>()?, &Default::default()).await.complete()?;
        match state.files.get(RETIRE_PENDING) {
            Some(marker) => self.table.storage.delete(&marker.location).await,
            None => Ok(()),
        }
    }
}
