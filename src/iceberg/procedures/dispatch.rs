//! Hands a request to its procedure.

use crate::{
    Error, Result,
    api::{Effect, Procedure, procedure_table},
    iceberg::Table,
    invocation::Invocation,
    report::CallResult,
};

pub(crate) async fn serve(table: Table, procedure: &Procedure, call: &Invocation) -> Result<CallResult> {
    if procedure.effect() != Effect::Reads {
        table.begin(call).await?;
    }
    dispatch(table, procedure, call).await
}

macro_rules! dispatch {
    ($($variant:ident($request:ident) $name:ident
        [$effect:ident, paimon($($other:path)?), iceberg($($file:ident::$function:ident)?)])*) => {
        async fn dispatch(table: Table, procedure: &Procedure, call: &Invocation) -> Result<CallResult> {
            match procedure {
                $($(Procedure::$variant(request) => {
                    super::$file::$function(table, request, call).await.map(CallResult::from)
                })?)*
                other => Err(Error::unsupported(format!(
                    "{} is for Paimon tables, and this is an Iceberg table",
                    other.envelope().procedure
                ))),
            }
        }
    };
}

procedure_table!(dispatch);
