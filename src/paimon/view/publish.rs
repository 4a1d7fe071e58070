//! What procedures and the collector call.

use super::{Change, View, apply::Written, plan::Plan, settings::Outside, state::State};
use crate::{
    Result,
    invocation::Invocation,
    paimon::{
        Table,
        roots::{Root, RootKind},
    },
    report::Report,
};

/// The view's part in a call, ready to be written.
#[must_use]
pub struct Prepared(Option<Box<(View, State, Plan)>>);

/// Plans the view's part in a change and writes nothing. In a dry run it reports what would be done.
pub async fn prepare(table: &Table, change: Change<'_>, call: &Invocation, report: &mut Report) -> Result<Prepared> {
    let Some(view) = View::of(table).await? else { return Ok(Prepared(None)) };
    let state = view.state(Some(call.now())).await?;
    let mut plan = view.plan(&state, &change, call).await?;
    let is_tag = |root: &Root| root.kind == RootKind::Tag && root.branch == view.table.branch;
    if view.settings.outside == Some(Outside::Rest) && change.dying.iter().chain(change.born).any(is_tag) {
        report.warn("the REST catalog was not updated: tags change only the Iceberg metadata file");
    }
    if call.dry_run {
        report.absorb(std::mem::take(&mut plan.notes));
        view.clean(&state, &plan, &plan.dropped, call, report).await;
    } else if let Some(copy) = view.copy.as_ref().filter(|_| plan.moves && plan.updates_copy) {
        copy.check_writable().await?;
    }
    Ok(Prepared(Some(Box::new((view, state, plan)))))
}

impl Prepared {
    /// Says whether a tag that the change writes gets a ref, and what its readers miss.
    pub async fn explain(&self, tag: &Root, report: &mut Report) -> Result<()> {
        let Some((view, _, plan)) = self.0.as_deref() else { return Ok(()) };
        view.explain(plan.metadata.as_ref(), &plan.drafts, tag, report).await
    }

    /// Call it as soon as the change is made: a writer that commits first finds nothing to build on, and starts the
    /// view anew. In a dry run it does nothing.
    pub async fn publish(self, call: &Invocation, report: &mut Report) -> Result<()> {
        let Some((view, state, plan)) = self.0.map(|prepared| *prepared).filter(|_| !call.dry_run) else {
            return Ok(());
        };
        let published = async {
            let mut written = Written::default();
            if plan.moves {
                view.write(&state, plan, &mut written, call, report).await?;
            }
            view.settle(&Change::default(), written, call, report).await
        };
        published.await.map_err(|error| {
            error.advise("The change to the Paimon table stands, and the next call on it updates its Iceberg metadata")
        })
    }
}

/// Takes out of the view the snapshots and refs that only `going` holds, and any whose roots are already gone.
pub async fn withdraw(table: &Table, going: &[Root], call: &Invocation, report: &mut Report) -> Result<()> {
    update(table, Change { dying: going, born: &[], frees_files: true }, call, report).await
}

/// For a call that changes no root: brings the view up to date with the table, or in a dry run says what that takes.
pub async fn update(table: &Table, change: Change<'_>, call: &Invocation, report: &mut Report) -> Result<()> {
    if call.dry_run {
        return prepare(table, change, call, report).await.map(drop);
    }
    match View::of(table).await? {
        Some(view) => view.settle(&change, Written::default(), call, report).await,
        None => Ok(()),
    }
}
