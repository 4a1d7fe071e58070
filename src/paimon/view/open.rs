//! Finds a table's view.

use super::settings::Settings;
use crate::{
    Result,
    paimon::{MAIN_BRANCH, Table},
};

#[derive(Debug, Clone)]
pub(super) struct View {
    /// On the branch that the view describes.
    pub table: Table,
    pub settings: Settings,
}

impl View {
    /// All branches share one metadata directory. It describes `main`, unless only the call's branch enables it.
    pub(super) async fn of(table: &Table) -> Result<Option<Self>> {
        for table in [table.clone().on_branch(MAIN_BRANCH).await?, table.clone()] {
            if let Some(settings) = Settings::of(&table)? {
                return Ok(Some(Self { table, settings }));
            }
        }
        Ok(None)
    }
}
