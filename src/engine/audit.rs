//! One log line for each call that may change a table: who, what, and how it ended.

use std::time::Duration;

use super::{Caller, json};
use crate::{Result, api::Procedure, report::Report};

/// The log target of audit lines.
pub const AUDIT: &str = "lakeside::audit";

const MAX_FIELD_CHARS: usize = 4096;

fn clipped(text: &str) -> String {
    text.chars().take(MAX_FIELD_CHARS).collect()
}

pub(crate) fn record(
    caller: &Caller,
    catalog: &str,
    procedure: &Procedure,
    outcome: &Result<Report>,
    replayed: bool,
    elapsed: Duration,
) {
    let envelope = procedure.envelope();
    if envelope.dry_run {
        return;
    }
    let report = outcome.as_ref().ok();
    tracing::info!(
        target: AUDIT,
        caller = caller.name,
        address = caller.address.map(|address| address.to_string()),
        catalog = clipped(catalog),
        table = clipped(&envelope.table),
        procedure = envelope.procedure,
        arguments = clipped(&json::arguments(procedure).map(|json| json.to_string()).unwrap_or_default()),
        request_id = clipped(&envelope.request_id),
        outcome = outcome.as_ref().map_or_else(|error| error.reason, |_| if replayed { "REPLAYED" } else { "OK" }),
        error = outcome.as_ref().err().map(|error| clipped(&error.message)),
        deleted_files = report.map(|report| report.deleted.files()),
        deleted_bytes = report.map(|report| report.deleted.bytes()),
        millis = u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX),
        "call"
    );
}
