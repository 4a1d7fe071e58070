//! `verify`: names the files that the table's snapshots lack. It changes nothing.

use crate::{
    Result,
    api::VerifyRequest,
    iceberg::{Table, verify::verify},
    invocation::Invocation,
    report::Report,
};

pub(crate) async fn run(table: Table, _: &VerifyRequest, call: &Invocation) -> Result<Report> {
    verify(table, call).await
}
