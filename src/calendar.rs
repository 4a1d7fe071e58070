//! Days and microseconds since 1970, on the wall clock and in a zone, as Java counts them.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::{Error, ErrorKind, Result, clock::parse_zone, error::reason};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A wall clock that is counted as if it were UTC.
pub(crate) fn civil(wall: i64) -> Result<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(wall)).map_err(|_| bad_value("a time lies beyond the year 9999"))
}

pub(crate) fn wall_of(civil: DateTime) -> i64 {
    civil.duration_since(EPOCH).as_micros() as i64
}

pub(crate) fn midnight(days: i32) -> Result<i64> {
    i64::from(days).checked_mul(DAY).ok_or_else(|| bad_value("a date lies beyond the year 9999"))
}

pub(crate) fn day_of(wall: i64) -> i32 {
    wall.div_euclid(DAY) as i32
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

fn offset_at(instant: i64, zone: &TimeZone) -> Offset {
    let extreme = if instant < 0 { Timestamp::MIN } else { Timestamp::MAX };
    zone.to_offset(Timestamp::from_second(instant.div_euclid(SECOND)).unwrap_or(extreme))
}

pub(crate) fn wall_in(instant: i64, zone: &TimeZone) -> i64 {
    instant.saturating_add(micros(offset_at(instant, zone)))
}

/// A wall clock that a zone shows twice means the earlier instant, unless `near` has the later one's offset.
pub(crate) fn instant_in(wall: i64, zone: &TimeZone, near: Option<i64>) -> Result<i64> {
    let offset = match zone.to_ambiguous_timestamp(civil(wall)?).offset() {
        AmbiguousOffset::Fold { after, .. } if near.is_some_and(|near| offset_at(near, zone) == after) => after,
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    };
    Ok(wall - micros(offset))
}

fn number<T: std::str::FromStr>(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// `yyyy[-m[-d]]`, and what follows a whole date after a space or a `T`.
fn split_date(text: &str) -> Option<(Date, Option<&str>)> {
    let (date, rest) = text.split_once([' ', 'T']).map_or((text, None), |(date, rest)| (date, Some(rest)));
    let (year, month, day) = match (date.split('-').collect::<Vec<_>>().as_slice(), rest) {
        ([year], None) => (*year, "1", "1"),
        ([year, month], None) => (*year, *month, "1"),
        ([year, month, day], _) => (*year, *month, *day),
        _ => return None,
    };
    Some((Date::new(number(year, 4..=4)?, number(month, 1..=2)?, number(day, 1..=2)?).ok()?, rest))
}

pub(crate) fn parse_date(text: &str) -> Option<i32> {
    split_date(text).map(|(date, _)| day_of(wall_of(date.into())))
}

/// `date[ h[:m[:s[.fraction][zone]]]]`, as a wall clock and the zone that the text names.
pub(crate) fn parse_timestamp(text: &str) -> Option<(i64, Option<TimeZone>)> {
    let (date, Some(rest)) = split_date(text)? else { return Some((midnight(parse_date(text)?).ok()?, None)) };
    let (clock, zone) = rest.split_at(rest.find(|letter| !"0123456789:.".contains(letter)).unwrap_or(rest.len()));
    let (hour, minute, second) = match (clock.split(':').collect::<Vec<_>>().as_slice(), zone) {
        ([hour], "") => (*hour, "0", "0"),
        ([hour, minute], "") => (*hour, *minute, "0"),
        ([hour, minute, second], _) => (*hour, *minute, *second),
        _ => return None,
    };
    let (second, fraction) = second.split_once('.').unwrap_or((second, ""));
    let micros = number::<i32>(&format!("{fraction:0<9}"), 9..=9)? / 1000;
    let time = Time::new(number(hour, 1..=2)?, number(minute, 1..=2)?, number(second, 1..=2)?, micros * 1000).ok()?;
    let zone = match zone.trim_start() {
        "" => None,
        // Java and the zone database disagree on abbreviations such as EST and CET.
        name if name.contains(['/', '+', '-']) || ["Z", "UTC", "GMT"].contains(&name) => Some(parse_zone(name).ok()?),
        _ => return None,
    };
    Some((wall_of(date.to_datetime(time)), zone))
}

pub(crate) fn print_date(days: i32) -> Result<String> {
    Ok(printable(midnight(days)?)?.date().to_string())
}

pub(crate) fn print_timestamp(wall: i64) -> Result<String> {
    printable(wall).map(|civil| format!("{} {}", civil.date(), civil.time()))
}

fn printable(wall: i64) -> Result<DateTime> {
    Some(civil(wall)?).filter(|civil| civil.year() >= 0).ok_or_else(|| bad_value("a time lies before the year 0"))
}

/// For a row on which Spark, in ANSI mode, fails too.
pub(crate) fn bad_value(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::BAD_VALUE, format!("the SQL cannot be evaluated: {message}"))
}
