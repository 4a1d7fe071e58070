//! Whether a table's files may be collected, and on which version of it.

use crate::{Error, Result, error::reason, iceberg::Table};

const MAX_LOOKS: usize = 5;
/// Nessie adds these to the tables that it serves.
const NESSIE_PROPERTIES: [&str; 2] = ["nessie.commit.id", "nessie.catalog.content-id"];

/// Refuses a table whose files may not be deleted, or whose manifests we cannot read.
pub(crate) fn check_collectable(table: &Table) -> Result<()> {
    if table.metadata.flag("gc.enabled") == Some(false) {
        let value = table.metadata.properties().get("gc.enabled").filter(|value| !value.eq_ignore_ascii_case("false"));
        let value = value.map_or("false".to_owned(), |value| format!("{value:?}, which Java reads as false"));
        let message = format!("the table's gc.enabled is {value}, so its files may belong to another table too");
        let is_nessie = NESSIE_PROPERTIES.iter().any(|key| table.metadata.text_property(key).is_some());
        return Err(Error::precondition(reason::GC_DISABLED, message).advise(match is_nessie {
            true => "Leave it so: Nessie's other branches and tags share these files. Use Nessie's own GC tool",
            false => "Set it to true if they do not",
        }));
    }
    let has_key = table.metadata.snapshots().any(|snapshot| snapshot.encryption_key_id().is_some());
    if has_key || table.metadata.text_property("encryption.key-id").is_some() {
        return Err(Error::unsupported("the table is encrypted, which is not supported"));
    }
    Ok(())
}

/// A file of a live snapshot may be missing because someone else has expired that snapshot since we loaded the table.
pub(super) async fn on_steady_table<T, F>(mut table: Table, work: impl Fn(Table) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for _ in 1..MAX_LOOKS {
        let error = match work(table.clone()).await {
            Err(error) if error.reason == reason::FILE_MISSING => error,
            outcome => return outcome,
        };
        let now = table.reload().await?;
        if table.metadata.snapshots().all(|snapshot| now.metadata.snapshot_by_id(snapshot.snapshot_id()).is_some()) {
            return Err(error);
        }
        table = now;
    }
    work(table).await
}
