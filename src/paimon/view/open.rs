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
    /// All branches share one metadata directory. It describes the branch that is written under the table's bare name,
    /// unless only the call's branch enables it.
    pub(super) async fn of(table: &Table) -> Result<Option<Self>> {
        let main = table.clone().on_branch(MAIN_BRANCH).await?;
        if let Some(settings) = Settings::of(&main)? {
            return Ok(Some(Self { table: main.by_bare_name().await?, settings }));
        }
        Ok(Settings::of(table)?.map(|settings| Self { table: table.clone(), settings }))
    }
}
