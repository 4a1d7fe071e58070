//! Released names of what has since been renamed, and functions that now wrap others.

use std::sync::Arc;

use super::{FileCatalog, Owners, Policy, Table, serve};
use crate::{
    Result,
    api::Procedure,
    invocation::Invocation,
    report::Report,
    storage::{Location, Storage},
};

/// Every root of every branch.
pub mod survey {
    pub use crate::paimon::all_roots::{AllRoots as Survey, Branch};
}

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    Ok(serve(table, procedure, call).await?.report)
}

impl Table {
    /// A table of the file-system catalog whose warehouse is two directories up. `None` if there is no Paimon table at
    /// the location. Without a `branch`, the table's option of that name decides.
    pub async fn open(
        storage: &Storage,
        policy: &Arc<Policy>,
        name: String,
        location: Location,
        branch: Option<&str>,
    ) -> Result<Option<Self>> {
        let warehouse = location.parent().and_then(|database| database.parent());
        let catalog = FileCatalog { storage: storage.clone(), warehouse, table: location.clone() };
        let owners =
            Owners { catalog: Arc::new(catalog), metastore: None, listed_tables: None, view_catalogs: Arc::default() };
        Self::open_in(owners, storage, policy, name, location, branch).await
    }
}
