//! Warns of a cut-off that is too early to have been meant, in any procedure that takes one.

use jiff::tz::TimeZone;

use crate::{api::Request, clock};

const START_OF_2000: i64 = 946_684_800_000;

/// A date such as 20270131, or a time in seconds, is a day of 1970 when it is read as milliseconds.
pub(super) fn warning(procedure: &Request, zone: &TimeZone) -> Option<String> {
    let cutoff = given(procedure, zone).filter(|cutoff| clock::wall_millis(*cutoff, zone) < START_OF_2000)?;
    Some(format!(
        "the cut-off {} is before the year 2000. If it was given as a number, that counts milliseconds since 1970, \
         and is neither seconds nor a date",
        clock::describe(cutoff, zone)
    ))
}

fn given(procedure: &Request, zone: &TimeZone) -> Option<i64> {
    let request = procedure.message().ok()?;
    let time = match request.get_field_by_name("older_than") {
        Some(time) => Some(time).filter(|_| request.has_field_by_name("older_than"))?,
        None => request.get_field_by_name("timestamp")?,
    };
    time.as_i64().or_else(|| clock::parse_local_time(time.as_str()?, zone).ok())
}
