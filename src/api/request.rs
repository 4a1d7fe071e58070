//! A call of any procedure. The released `Procedure` cannot gain variants, so Spark's stand beside it.

use prost_reflect::DynamicMessage;

use super::{
    Effect, Envelope, Procedure, ProcedureCall, reflect,
    spark::{SparkCall, spark_call::Procedure as SparkProcedure},
    spark_table,
};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Request {
    /// One of `CALL sys.…`.
    Sys(Procedure),
    /// One of `CALL system.…`.
    Spark(SparkProcedure),
}

macro_rules! common_fields {
    ($($variant:ident($request:ident) $name:ident [$effect:ident, like($($like:ident)?), $handler:path])*) => {
        impl Request {
            pub(crate) fn envelope(&self) -> Envelope {
                match self {
                    Self::Sys(procedure) => procedure.envelope(),
                    $(Self::Spark(SparkProcedure::$variant(request)) => Envelope {
                        procedure: stringify!($name),
                        table: request.table.clone(),
                        dry_run: request.dry_run,
                        request_id: request.request_id.clone(),
                        expected_snapshot_id: request.expected_snapshot_id,
                        context: request.context.clone().unwrap_or_default(),
                    },)*
                }
            }

            pub(crate) fn effect(&self) -> Effect {
                match self {
                    Self::Sys(procedure) => procedure.effect(),
                    $(Self::Spark(SparkProcedure::$variant(_)) => Effect::$effect,)*
                }
            }

            /// The same call as a dry run.
            pub(crate) fn preview(self) -> Self {
                match self {
                    Self::Sys(procedure) => Self::Sys(procedure.preview()),
                    $(Self::Spark(SparkProcedure::$variant(mut request)) => {
                        request.dry_run = true;
                        Self::Spark(SparkProcedure::$variant(request))
                    })*
                }
            }
        }
    };
}

spark_table!(common_fields);

impl Request {
    /// The procedure's own request message, whose fields can be reached by name.
    pub(crate) fn message(&self) -> Result<DynamicMessage> {
        let call = match self.clone() {
            Self::Sys(procedure) => reflect("ProcedureCall", &ProcedureCall { procedure: Some(procedure) })?,
            Self::Spark(procedure) => reflect("spark.SparkCall", &SparkCall { procedure: Some(procedure) })?,
        };
        let message = call.fields().next().and_then(|(_, request)| request.as_message().cloned());
        message.ok_or_else(|| Error::internal("a call holds no request"))
    }
}
