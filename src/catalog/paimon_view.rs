//! Recognises the Iceberg metadata that Paimon writes for its own tables. Paimon owns that metadata and its files.

use crate::{
    Error, Result,
    error::reason,
    iceberg::Metadata,
    paimon,
    storage::{Location, Storage},
};

pub(crate) async fn refuse(storage: &Storage, metadata: &Metadata) -> Result<()> {
    let mut places = vec![Location::parse(&metadata.directory())?];
    // In a REST catalog the view can declare another location. Its manifest lists are still where Paimon put them.
    let list = metadata.current_snapshot().and_then(|snapshot| Location::parse(snapshot.manifest_list()).ok());
    if let Some(home) = list.and_then(|list| list.parent()?.parent()) {
        places.push(home.clone());
        places.extend(table_beside(&home));
    }
    places.dedup();
    for place in places {
        if paimon::Table::exists(storage, &place).await? {
            let message = format!("this is the Iceberg view of the Paimon table at {place}, which Paimon rewrites");
            return Err(Error::precondition(reason::PAIMON_VIEW, message)
                .advise("Change the Paimon table instead; to delete rows from it, use Flink's DELETE statement"));
        }
    }
    Ok(())
}

/// `<warehouse>/db.db/t`, for a view that is kept in `<warehouse>/iceberg/db/t`.
fn table_beside(view: &Location) -> Option<Location> {
    let database = view.parent()?;
    let warehouse = database.parent().filter(|views| views.name() == "iceberg")?.parent()?;
    warehouse.child(&format!("{}.db", database.name())).ok()?.child(view.name()).ok()
}
