//! Finds a table's view.

use super::{
    pointer::Pointers,
    rest_copy::RestCopy,
    settings::{Outside, Settings},
};
use crate::{
    Error, Result,
    paimon::{MAIN_BRANCH, Table},
};

#[derive(Debug, Clone)]
pub(super) struct View {
    /// On the branch that the view describes.
    pub table: Table,
    pub settings: Settings,
    /// With these, the Hive metastore is no longer outside.
    pub pointers: Option<Pointers>,
    /// Why a configured metastore stays outside.
    pub pointer_failure: Option<Error>,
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
        let (mut pointers, mut pointer_failure) = (None, None);
        if let Some(named) = Pointers::of(&table).filter(|_| settings.outside == Some(Outside::Hive)) {
            match named.read(&settings.directory).await.map(drop) {
                Ok(()) => (pointers, settings.outside) = (Some(named), None),
                Err(error) => pointer_failure = Some(error),
            }
        }
        let copy = RestCopy::of(&table).filter(|_| settings.outside == Some(Outside::Rest));
        Ok(Self { table, settings, pointers, pointer_failure, copy })
    }
}
