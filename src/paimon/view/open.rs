//! Finds a table's view.

use super::{
    pointer::Pointers,
    rest_copy::RestCopy,
    settings::{Outside, Settings},
};
use crate::{
    Result,
    paimon::{MAIN_BRANCH, Table},
};

#[derive(Debug, Clone)]
pub(super) struct View {
    /// On the branch that the view describes.
    pub table: Table,
    pub settings: Settings,
    /// With these, the Hive metastore is no longer outside.
    pub pointers: Option<Pointers>,
    /// With this, the REST catalog is outside only for what it cannot follow.
    pub copy: Option<RestCopy>,
}

impl View {
    /// All branches share one metadata directory. It describes the branch that is written under the table's bare name,
    /// unless only the call's branch enables it.
    pub(super) async fn of(table: &Table) -> Result<Option<Self>> {
        let main = table.clone().on_branch(MAIN_BRANCH).await?;
        if let Some(settings) = Settings::of(&main)? {
            return Self::new(main.by_bare_name().await?, settings).await.map(Some);
        }
        let Some(settings) = Settings::of(table)? else { return Ok(None) };
        Self::new(table.clone(), settings).await.map(Some)
    }

    async fn new(table: Table, mut settings: Settings) -> Result<Self> {
        let pointers = Pointers::of(&table).filter(|_| settings.outside == Some(Outside::Hive));
        if let Some(pointers) = &pointers {
            // What would keep us from moving them must stop the call before its first write.
            pointers.read(&settings.directory).await?;
            settings.outside = None;
        }
        let copy = RestCopy::of(&table).filter(|_| settings.outside == Some(Outside::Rest));
        Ok(Self { table, settings, pointers, copy })
    }
}
