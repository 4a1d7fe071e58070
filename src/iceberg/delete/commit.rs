//! Commits a delete, and plans it again when another writer has made the plan untrue.

use super::{Plan, Statement, apply, conflict};
use crate::{
    Error, Result,
    iceberg::{
        Change, Table,
        manifest::ContentFile,
        publish::{Proposal, commit},
        snapshot::{NextSnapshot, new_snapshot_id},
        staging::Staging,
    },
    invocation::Invocation,
};

impl Statement {
    /// Plans the delete and, unless this is a dry run, commits it. Returns the plan that held, and its snapshot.
    ///
    /// A crash leaves the table as it was or as it should be, with at worst files that nothing refers to.
    pub async fn run(self, call: &Invocation) -> Result<(Plan, Option<i64>)> {
        let table = self.table.clone();
        let mut delete =
            Delete { data: Staging::new(&table), statement: self, call, plan: None, added: Vec::new(), snapshot: None };
        commit(table, call, &mut delete).await?;
        let plan = delete.plan.ok_or_else(|| Error::internal("a delete ended without a plan"))?;
        Ok((plan, delete.snapshot.map(|(id, _)| id)))
    }
}

struct Delete<'a> {
    statement: Statement,
    call: &'a Invocation,
    plan: Option<Plan>,
    /// The plan's data and delete files, which outlive a lost race for as long as the plan stays true.
    added: Vec<ContentFile>,
    data: Staging,
    /// The id and the manifests of the last attempt.
    snapshot: Option<(i64, Staging)>,
}

impl Delete<'_> {
    async fn discard_snapshot(&mut self) {
        if let Some((_, manifests)) = self.snapshot.take() {
            manifests.discard().await;
        }
    }
}

impl Proposal for Delete<'_> {
    async fn prepare(&mut self, table: &Table) -> Result<Option<Change>> {
        self.discard_snapshot().await;
        let carried = match &self.plan {
            Some(plan) => conflict::carry_over(&self.statement, plan, table).await?,
            None => None,
        };
        let (manifests, removed) = match carried {
            Some(carried) => carried,
            None => {
                if self.plan.take().is_some() {
                    std::mem::replace(&mut self.data, Staging::new(table)).discard().await;
                    self.statement = self.statement.clone().on(table.clone());
                }
                let plan = self.plan.insert(Plan::new(&self.statement, self.call).await?);
                // A dry run fails where the real one would.
                apply::copy_settings(plan)?;
                apply::mask_settings(plan)?;
                if self.call.dry_run || plan.changes_nothing() {
                    return Ok(None);
                }
                self.added = apply::write_files(plan, &self.data, self.call).await?;
                self.call.control.begin("committing", 0);
                (plan.scan.manifests.clone(), plan.removed())
            }
        };
        let (id, staging) = self.snapshot.insert((new_snapshot_id(table), Staging::new(table)));
        let next = NextSnapshot {
            table,
            id: *id,
            manifests: &manifests,
            added: &self.added,
            removed: &removed,
            forget_statistics: self.statement.erase,
            staging,
        };
        next.write(self.call.now()).await.map(Some)
    }

    async fn abandon(&mut self) {
        self.discard_snapshot().await;
        self.data.discard().await;
    }
}
