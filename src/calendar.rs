//! Days and microseconds since 1970, on the wall clock and in a zone, as Java counts them.
//!
//! Spark's dates reach millions of years beyond jiff's. The calendar and the rules of every zone repeat after 400 years,
//! so such a time is worked out on a like one, whole cycles away.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::{Error, ErrorKind, Result, clock::parse_zone, error::reason};

/// A wall clock in microseconds, counted as if it were UTC. It has room for any date.
pub(crate) type Wall = i128;

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const CYCLE_YEARS: i128 = 400;
const CYCLE: Wall = 146_097 * DAY as Wall;
/// Times this many cycles from 1970 lie before a zone's first rule, or after its last change of rules.
const NEAR_CYCLES: i128 = 4;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Civil {
    /// The same in all but its year.
    pub like: DateTime,
    cycles: i128,
}

/// A like time near 1970, and the cycles from that to the given one.
fn near(micros: Wall) -> (i64, i128) {
    let whole = micros / CYCLE;
    let cycles = whole - whole.clamp(-NEAR_CYCLES, NEAR_CYCLES);
    ((micros - cycles * CYCLE) as i64, cycles)
}

impl Civil {
    pub(crate) fn of(wall: Wall) -> Self {
        let (micros, cycles) = near(wall);
        Self { like: EPOCH.saturating_add(SignedDuration::from_micros(micros)), cycles }
    }

    fn from_date(year: i128, month: i8, day: i8) -> Option<Self> {
        let date = Date::new(year.rem_euclid(CYCLE_YEARS) as i16, month, day).ok()?;
        Some(Self { like: date.into(), cycles: year.div_euclid(CYCLE_YEARS) })
    }

    pub(crate) fn map(self, change: impl FnOnce(DateTime) -> DateTime) -> Self {
        Self { like: change(self.like), ..self }
    }

    pub(crate) fn wall(self) -> Wall {
        self.like.duration_since(EPOCH).as_micros() + self.cycles * CYCLE
    }

    pub(crate) fn year(self) -> i32 {
        (i128::from(self.like.year()) + self.cycles * CYCLE_YEARS) as i32
    }
}

pub(crate) fn midnight(days: i64) -> Wall {
    Wall::from(days) * Wall::from(DAY)
}

/// A day that the new month lacks becomes its last.
pub(crate) fn add_months(wall: Wall, months: i64) -> Wall {
    const CYCLE_MONTHS: i64 = 12 * CYCLE_YEARS as i64;
    let moved = Civil::of(wall).map(|at| at.saturating_add(jiff::Span::new().months(months % CYCLE_MONTHS)));
    moved.wall() + Wall::from(months / CYCLE_MONTHS) * CYCLE
}

pub(crate) fn date(wall: Wall) -> Result<i32> {
    i32::try_from(wall.div_euclid(DAY.into())).map_err(|_| bad_value("a date lies beyond the range of DATE"))
}

pub(crate) fn timestamp(micros: Wall) -> Result<i64> {
    i64::try_from(micros).map_err(|_| bad_value("a time lies beyond the range of TIMESTAMP"))
}

fn micros(offset: Offset) -> Wall {
    (i64::from(offset.seconds()) * SECOND).into()
}

fn offset_at(instant: i64, zone: &TimeZone) -> Offset {
    zone.to_offset(Timestamp::from_second(near(instant.into()).0.div_euclid(SECOND)).unwrap_or_default())
}

pub(crate) fn wall_in(instant: i64, zone: &TimeZone) -> Wall {
    Wall::from(instant) + micros(offset_at(instant, zone))
}

/// A wall clock that a zone shows twice means the earlier instant, unless `near` has the later one's offset.
pub(crate) fn instant_in(wall: Wall, zone: &TimeZone, near: Option<i64>) -> Result<i64> {
    let offset = match zone.to_ambiguous_timestamp(Civil::of(wall).like).offset() {
        AmbiguousOffset::Fold { after, .. } if near.is_some_and(|near| offset_at(near, zone) == after) => after,
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    };
    timestamp(wall - micros(offset))
}

fn number<T: std::str::FromStr>(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// `yyyy[-m[-d]]`, and what follows a whole date after a space or a `T`.
///
/// Only a whole date may have a sign or a longer year. Spark takes `202401` for a year too, which nobody means by it.
fn split_date(text: &str) -> Option<(Civil, Option<&str>)> {
    let (date, rest) = text.split_once([' ', 'T']).map_or((text, None), |(date, rest)| (date, Some(rest)));
    let (unsigned, sign) = (date.strip_prefix(['+', '-']).unwrap_or(date), if date.starts_with('-') { -1 } else { 1 });
    let (year, month, day): (i128, _, _) = match (unsigned.split('-').collect::<Vec<_>>().as_slice(), rest) {
        ([year], None) if unsigned == date => (number(year, 4..=4)?, "1", "1"),
        ([year, month], None) if unsigned == date => (number(year, 4..=4)?, *month, "1"),
        ([year, month, day], _) => (number(year, 4..=7)?, *month, *day),
        _ => return None,
    };
    Some((Civil::from_date(sign * year, number(month, 1..=2)?, number(day, 1..=2)?)?, rest))
}

pub(crate) fn parse_date(text: &str) -> Option<i32> {
    date(split_date(text)?.0.wall()).ok()
}

/// `date[ h[:m[:s[.fraction][zone]]]]`, as a wall clock and the zone that the text names.
pub(crate) fn parse_timestamp(text: &str) -> Option<(Wall, Option<TimeZone>)> {
    let (date, rest) = split_date(text)?;
    let Some(rest) = rest else { return Some((date.wall(), None)) };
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
    Some((date.map(|at| at.date().to_datetime(time)).wall(), zone))
}

pub(crate) fn print_date(wall: Wall) -> String {
    let civil = Civil::of(wall);
    let (year, month, day) = (civil.year(), civil.like.month(), civil.like.day());
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+05}") };
    format!("{year}-{month:02}-{day:02}")
}

pub(crate) fn print_timestamp(wall: Wall) -> String {
    format!("{} {}", print_date(wall), Civil::of(wall).like.time())
}

/// For a row on which Spark, in ANSI mode, fails too.
pub(crate) fn bad_value(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::BAD_VALUE, format!("the SQL cannot be evaluated: {message}"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_ends_of_sparks_ranges_are_printed_as_java_prints_them() {
        assert_eq!(
            [i32::MIN, i32::MAX].map(|day| print_date(midnight(day.into()))),
            ["-5877641-06-23", "+5881580-07-11"]
        );
        assert_eq!(print_timestamp(i64::MAX.into()), "+294247-01-10 04:00:54.775807");
        assert_eq!(["202401", "+5881580-07-12", "-2024", "10100-02-29"].map(parse_date), [None; 4]);
    }

    #[test]
    fn summer_time_goes_on_after_the_year_9999() {
        let zone = parse_zone("America/New_York").unwrap();
        for (local, utc) in [("12345-07-01 12", "+12345-07-01 16:00:00"), ("12345-01-01 12", "+12345-01-01 17:00:00")] {
            let wall = parse_timestamp(local).unwrap().0;
            let instant = instant_in(wall, &zone, None).unwrap();
            assert_eq!((&*print_timestamp(instant.into()), wall_in(instant, &zone)), (utc, wall));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_date_is_read_as_it_is_printed(day: i32) {
            prop_assert_eq!(parse_date(&print_date(midnight(day.into()))), Some(day));
        }

        #[test]
        fn months_add_up(day: i32, months in -1_000_000..1_000_000_i64) {
            let month = |wall| i64::from(Civil::of(wall).year()) * 12 + i64::from(Civil::of(wall).like.month());
            let wall = midnight(day.into());
            prop_assert_eq!(month(add_months(wall, months)), month(wall) + months);
        }
    }
}
