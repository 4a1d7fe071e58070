//! Hands a request to its procedure.

use super::replanning::replanning;
use crate::{
    Error, Result,
    api::{Procedure, procedure_table},
    invocation::Invocation,
    paimon::{Table, gate, listed_partitions::ListedPartitions, served_history},
    report::CallResult,
};

pub(crate) async fn serve(table: Table, procedure: &Procedure, call: &Invocation) -> Result<CallResult> {
    gate::check_maintainable(&table)?;
    let table = table.in_zone(&call.zone)?;
    served_history::check_files(&table, matches!(procedure, Procedure::PurgeFiles(_))).await?;
    let listed =
        if matches!(procedure, Procedure::Verify(_)) { None } else { ListedPartitions::of(&table, call.now()).await? };
    if let Some(listed) = &listed {
        listed.check().await?;
    }
    let mut result = replanning(|| dispatch(table.clone(), procedure, call)).await?;
    if let Some(listed) = listed {
        let stands = "The change to the table stands, and the next call on it updates the metastore's partitions";
        let reconciled = listed.reconcile(call.dry_run, &mut result.report).await;
        reconciled.map_err(|error| if call.dry_run { error } else { error.advise(stands) })?;
    }
    Ok(result)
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
