//! Hands a request to its procedure.

use super::replanning::replanning;
use crate::{
    Error, Result,
    api::{Procedure, procedure_table},
    invocation::Invocation,
    paimon::{Table, gate},
    report::CallResult,
};

pub(crate) async fn serve(table: Table, procedure: &Procedure, call: &Invocation) -> Result<CallResult> {
    gate::check_maintainable(&table)?;
    let table = table.in_zone(&call.zone)?;
    replanning(|| dispatch(table.clone(), procedure, call)).await
}

macro_rules! dispatch {
    ($($variant:ident($request:ident) $name:ident
        [$effect:ident, paimon($($file:ident::$function:ident)?), iceberg($($other:path)?)])*) => {
        pub(super) async fn dispatch(table: Table, procedure: &Procedure, call: &Invocation) -> Result<CallResult> {
            call.control.checkpoint()?;
            match procedure {
                $($(Procedure::$variant(request) => {
                    super::$file::$function(table, request, call).await.map(CallResult::from)
                })?)*
                other => {
                    Err(Error::unsupported(format!("{} is not available on Paimon tables", other.envelope().procedure)))
                }
            }
        }
    };
}

procedure_table!(dispatch);
