//! The span of a call, which puts its table and request on every line that it logs.

use tracing::Span;

use super::{Caller, audit::clipped};
use crate::api::Envelope;

/// The log target of the span. It logs no line of its own.
pub(crate) const CALL_SPAN: &str = "lakeside::call";

/// A call on many tables has a span for each in place of its own, so a line names one table.
pub(super) fn of_call(caller: &Caller, catalog: &str, table: &str, envelope: &Envelope) -> Span {
    // At this level it is there whatever the level of the log.
    tracing::error_span!(
        target: CALL_SPAN,
        parent: None,
        "call",
        catalog = clipped(catalog),
        table = clipped(table),
        procedure = envelope.procedure,
        request_id = clipped(&envelope.request_id),
        operation_id = caller.operation_id.as_deref().map(clipped),
    )
}

pub(super) fn of_listing(catalog: &str, table: &str, listing: &str) -> Span {
    tracing::error_span!(
        target: CALL_SPAN,
        parent: None,
        "list",
        catalog = clipped(catalog),
        table = clipped(table),
        listing = clipped(listing),
    )
}
