//! The values that a statement can spell, and the casts between them.

use std::fmt;

use jiff::tz::TimeZone;

use super::tokens::syntax_error;
use crate::{Result, calendar, clock};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Literal {
    Null,
    Text(String),
    Integer(i64),
    Boolean(bool),
    Time(Time),
    Array(Vec<Literal>),
    Map(Vec<(Literal, Literal)>),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Integer(integer) => integer.fmt(f),
            Self::Boolean(boolean) => boolean.fmt(f),
            Self::Time(_) => f.write_str("a time"),
            Self::Array(_) => f.write_str("an array"),
            Self::Map(_) => f.write_str("a map"),
        }
    }
}

/// A `TIMESTAMP` or a `DATE`. Unless it names a zone, it is in the call's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Time {
    /// A wall clock in microseconds, counted as if it were UTC.
    wall: i64,
    zone: Option<TimeZone>,
}

impl Time {
    /// A year of five digits is a slip of the hand, and as a cut-off it would take everything.
    fn new(wall: calendar::Wall, zone: Option<TimeZone>) -> Option<Self> {
        let is_usual = (0..=9999).contains(&calendar::Civil::of(wall).year());
        Some(Self { wall: calendar::timestamp(wall).ok().filter(|_| is_usual)?, zone })
    }

    pub(super) fn timestamp(text: &str) -> Result<Self> {
        calendar::parse_timestamp(text.trim()).and_then(|(wall, zone)| Self::new(wall, zone)).ok_or_else(|| {
            syntax_error(format!(
                "cannot read {text:?} as a timestamp; write it as '2024-01-31 12:00:00', which a zone such as Z, \
                 +08:00 or Asia/Shanghai may follow"
            ))
        })
    }

    fn date(text: &str) -> Result<Self> {
        let unreadable = || syntax_error(format!("cannot read {text:?} as a date; write it as '2024-01-31'"));
        let day = calendar::parse_date(text.trim()).ok_or_else(unreadable)?;
        Self::new(calendar::midnight(day.into()), None).ok_or_else(unreadable)
    }

    /// Milliseconds since the epoch.
    pub(super) fn millis(&self, call_zone: impl FnOnce() -> Result<TimeZone>) -> Result<i64> {
        let zone = self.zone.clone().map_or_else(call_zone, Ok)?;
        Ok(calendar::instant_in(self.wall.into(), &zone, None)?.div_euclid(1000))
    }

    /// As the clocks of the call's zone show it. If they show that twice, it is read back as the earlier instant.
    pub(super) fn local_text(&self, call_zone: impl Fn() -> Result<TimeZone>) -> Result<String> {
        let wall = match self.zone {
            Some(_) => clock::wall_millis(self.millis(&call_zone)?, &call_zone()?),
            None => self.wall.div_euclid(1000),
        };
        Ok(clock::wall_clock(wall).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string())
    }
}

impl Literal {
    pub(super) fn cast(self, type_name: &str) -> Result<Self> {
        let converted = match (type_name.to_ascii_uppercase().as_str(), &self) {
            (_, Self::Null)
            | ("STRING" | "VARCHAR", Self::Text(_))
            | ("INT" | "INTEGER" | "BIGINT" | "LONG", Self::Integer(_))
            | ("BOOLEAN", Self::Boolean(_))
            | ("TIMESTAMP", Self::Time(_)) => Some(self.clone()),
            ("STRING" | "VARCHAR", Self::Integer(_) | Self::Boolean(_)) => Some(Self::Text(self.to_string())),
            ("INT" | "INTEGER" | "BIGINT" | "LONG", Self::Text(text)) => text.parse().ok().map(Self::Integer),
            ("TIMESTAMP", Self::Text(text)) => Some(Self::Time(Time::timestamp(text)?)),
            ("DATE", Self::Text(text)) => Some(Self::Time(Time::date(text)?)),
            _ => None,
        };
        converted.ok_or_else(|| syntax_error(format!("cannot cast {self} to {type_name}")))
    }

    /// From keys and values in turn.
    pub(super) fn map(items: Vec<Self>) -> Result<Self> {
        if !items.len().is_multiple_of(2) {
            return Err(syntax_error("map(...) takes keys and values in turn, and its last key has no value".into()));
        }
        let mut items = items.into_iter();
        Ok(Self::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect()))
    }
}
