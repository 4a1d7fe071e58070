//! Sends a request to the procedure that serves it for the table's format.

use crate::{
    Error, Result,
    api::{Envelope, Procedure},
    catalog::{Catalogs, Table, TableName},
    invocation::Invocation,
    paimon,
    report::Report,
};

pub async fn run(catalogs: &Catalogs, procedure: &Procedure, envelope: &Envelope, call: &Invocation) -> Result<Report> {
    let catalog = catalogs.get(&envelope.context.catalog)?;
    match catalog.table(&TableName::parse(&envelope.table)?).await? {
        Table::Paimon(table) => paimon::run(table, procedure, call).await,
    }
    .map_err(|error: Error| error.at(&envelope.table))
}
