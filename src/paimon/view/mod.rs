//! The Iceberg metadata that a Paimon table publishes, kept true by every call.
//!
//! A procedure calls [`prepare`] before its first write. That works out the new metadata in memory, refuses what
//! cannot be published, and is all that a dry run does. After its write it calls [`Prepared::publish`]. The collector
//! calls [`withdraw`] before it removes a root or a file.

mod apply;
mod builder;
mod cleanup;
mod convert;
mod head;
mod literal;
mod manifest;
mod manifest_list;
mod metadata;
mod plan;
mod records;
mod schema;
mod settings;
mod source;
mod spelling;
mod state;
mod visibility;

pub use records::allow_any_avro_field_name;
pub use visibility::{Visibility, tag_visibility};

use self::{
    apply::Written,
    plan::Plan,
    settings::{Outside, Settings},
    state::State,
};
use super::{
    MAIN_BRANCH, Table,
    roots::{Root, RootKind},
};
use crate::{Result, invocation::Invocation, report::Report};

/// What a call is about to do to the table's roots.
#[derive(Debug, Clone, Copy, Default)]
pub struct Change<'a> {
    pub dying: &'a [Root],
    /// New snapshots and tags, and the target of a rollback. Each replaces what its file holds now.
    pub born: &'a [Root],
    /// Data files may go, so a view that is behind must not be left so.
    pub frees_files: bool,
}

#[derive(Debug, Clone)]
struct View {
    /// On the branch that the view describes.
    table: Table,
    settings: Settings,
}

impl View {
    /// All branches share one metadata directory. It describes `main`, unless only the call's branch enables it.
    async fn of(table: &Table) -> Result<Option<Self>> {
        for table in [table.clone().on_branch(MAIN_BRANCH).await?, table.clone()] {
            if let Some(settings) = Settings::of(&table)? {
                return Ok(Some(Self { table, settings }));
            }
        }
        Ok(None)
    }
}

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
                view.write(&state, plan, &mut written, report).await?;
            }
            view.settle(&Change::default(), written, call, report).await
        };
        published.await.map_err(|error| {
            error.advise("The change to the Paimon table stands, and the next call on it updates its Iceberg metadata")
        })
    }
}

/// Takes out of the view the snapshots and refs that only `dying` holds, and any whose roots are already gone.
pub async fn withdraw(table: &Table, dying: &[Root], call: &Invocation, report: &mut Report) -> Result<()> {
    update(table, Change { dying, born: &[], frees_files: true }, call, report).await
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
