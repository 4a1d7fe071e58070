//! Reads a partition's time as Java's `DateTimeFormatter` does in the root locale.

use std::collections::BTreeMap;

use jiff::{
    SignedDuration, Span,
    civil::{Date, DateTime},
};

use crate::{Error, Result, clock};

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    Year,
    Month,
    Day,
    DayOfYear,
    Hour,
    ClockHour,
    HalfDay,
    Minute,
    Second,
    Nano,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Number {
    unit: Unit,
    min_digits: usize,
    /// Past `max_valid` digits the text does not match, although the digits are taken.
    max_digits: usize,
    max_valid: usize,
    /// Digits left for the fixed-width numbers that follow directly.
    reserved: usize,
    /// The value is `digits * scale + offset`.
    scale: i64,
    offset: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Token {
    Literal(char),
    Number(Number),
    /// The value is the name's position, from 1.
    Name(Unit, &'static [&'static str]),
}

/// A pattern such as `yyyy-MM-dd HH:mm`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimePattern(Vec<Token>);

impl TimePattern {
    pub fn compile(pattern: &str) -> Result<Self> {
        let invalid = |why: String| Error::invalid(format!("cannot use the time pattern {pattern:?}: {why}"));
        let (mut tokens, mut chars) = (Vec::new(), pattern.chars().peekable());
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_some() => tokens.push(Token::Literal(c)),
                '\'' => loop {
                    match chars.next().ok_or_else(|| invalid("a quote is not closed".to_owned()))? {
                        '\'' if chars.next_if_eq(&'\'').is_none() => break,
                        quoted => tokens.push(Token::Literal(quoted)),
                    }
                },
                _ if c.is_ascii_alphabetic() || "[]{}#".contains(c) => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                    let field = field(c, count).ok_or_else(|| {
                        invalid(format!(
                            "`{}` is not supported; use y, u, M, d, D, H, h, a, m, s or S, and put other letters in quotes",
                            c.to_string().repeat(count)
                        ))
                    })?;
                    push(&mut tokens, field);
                }
                _ => tokens.push(Token::Literal(c)),
            }
        }
        Ok(Self(tokens))
    }

    /// `None` unless the whole text matches and gives a full date. Without an hour the time is midnight.
    pub fn parse(&self, mut text: &str) -> Option<DateTime> {
        let mut values = BTreeMap::new();
        for token in &self.0 {
            let (unit, value);
            match token {
                Token::Literal(c) => {
                    text = text.strip_prefix(*c)?;
                    continue;
                }
                Token::Number(number) => (unit, (value, text)) = (number.unit, number.read(text)?),
                Token::Name(named, names) => {
                    (unit, (value, text)) =
                        (*named, (1..).zip(*names).find_map(|(n, name)| Some((n, text.strip_prefix(name)?)))?);
                }
            }
            if *values.entry(unit).or_insert(value) != value {
                return None;
            }
        }
        resolve(&values).filter(|_| text.is_empty())
    }
}

fn field(letter: char, count: usize) -> Option<Token> {
    const UNBOUNDED: usize = 18;
    let number = |unit, max_digits| Number {
        unit,
        min_digits: count,
        max_digits,
        max_valid: max_digits,
        reserved: 0,
        scale: 1,
        offset: 0,
    };
    let small = |unit| (count <= 2).then(|| number(unit, if count == 1 { UNBOUNDED } else { 2 }));
    Some(Token::Number(match (letter, count) {
        ('y' | 'u', 2) => Number { offset: 2000, ..number(Unit::Year, 2) },
        ('y' | 'u', 1 | 3) => number(Unit::Year, UNBOUNDED),
        ('y' | 'u', 4..=9) => Number { max_valid: count, ..number(Unit::Year, UNBOUNDED) },
        ('M', 3) => return Some(Token::Name(Unit::Month, &MONTHS)),
        ('a', 1) => return Some(Token::Name(Unit::HalfDay, &["AM", "PM"])),
        ('M', _) => small(Unit::Month)?,
        ('d', _) => small(Unit::Day)?,
        ('H', _) => small(Unit::Hour)?,
        ('h', _) => small(Unit::ClockHour)?,
        ('m', _) => small(Unit::Minute)?,
        ('s', _) => small(Unit::Second)?,
        ('D', 1) => number(Unit::DayOfYear, UNBOUNDED),
        ('D', 2 | 3) => number(Unit::DayOfYear, 3),
        ('S', 1..=9) => Number { scale: 10i64.pow(9 - count as u32), ..number(Unit::Nano, count) },
        _ => return None,
    }))
}

/// In `yyyyMMdd` the year would take every digit, so it leaves some for each fixed-width number after it.
fn push(tokens: &mut Vec<Token>, token: Token) {
    if let Token::Number(new) = &token {
        let adjacent = tokens
            .iter_mut()
            .rev()
            .map_while(|token| if let Token::Number(number) = token { Some(number) } else { None });
        if let Some(variable) = adjacent.into_iter().find(|number| number.min_digits != number.max_digits) {
            variable.reserved = if new.min_digits == new.max_digits { variable.reserved + new.max_digits } else { 0 };
        }
    }
    tokens.push(token);
}

impl Number {
    fn read<'t>(&self, text: &'t str) -> Option<(i64, &'t str)> {
        let run = text.bytes().take(self.max_digits + self.reserved).take_while(u8::is_ascii_digit).count();
        let length = run.saturating_sub(self.reserved).max(self.min_digits);
        let (digits, rest) = text.split_at_checked(length).filter(|_| length <= run && length <= self.max_valid)?;
        Some((digits.parse::<i64>().ok()? * self.scale + self.offset, rest))
    }
}

fn resolve(values: &BTreeMap<Unit, i64>) -> Option<DateTime> {
    let get = |unit| values.get(&unit).copied();
    let small = |unit| i8::try_from(get(unit)?).ok();
    let year = i16::try_from(get(Unit::Year)?).ok().filter(|year| *year >= 1)?;
    let date = match get(Unit::DayOfYear) {
        None => clock::clamped_date(year, small(Unit::Month)?, small(Unit::Day)?)?,
        Some(day) => {
            let date = Date::new(year, 1, 1).ok()?.with().day_of_year(day.try_into().ok()?).build().ok()?;
            let agrees = |unit, value: i8| get(unit).is_none_or(|given| given == i64::from(value));
            Some(date).filter(|_| agrees(Unit::Month, date.month()) && agrees(Unit::Day, date.day()))?
        }
    };

    let (minute, second, nano) = (get(Unit::Minute), get(Unit::Second), get(Unit::Nano));
    if minute > Some(59) || second > Some(59) || get(Unit::Hour) > Some(24) || get(Unit::ClockHour) > Some(12) {
        return None;
    }
    let of_clock = get(Unit::ClockHour).zip(get(Unit::HalfDay)).map(|(hour, half)| hour % 12 + (half - 1) * 12);
    if get(Unit::Hour).zip(of_clock).is_some_and(|(hour, of_clock)| hour != of_clock) {
        return None;
    }
    let has_gap = (minute.is_none() && second.or(nano).is_some()) || (second.is_none() && nano.is_some());
    let Some(hour) = get(Unit::Hour).or(of_clock).filter(|_| !has_gap) else { return Some(date.into()) };
    let time = SignedDuration::new(
        hour * 3600 + minute.unwrap_or(0) * 60 + second.unwrap_or(0),
        nano.unwrap_or(0).try_into().ok()?,
    );
    DateTime::from(date).checked_add(time).ok().filter(|_| time <= SignedDuration::from_hours(24))
}

/// Without a pattern Paimon reads `y-M-d` or `y-M-d H:m:s[.f]`, and lets a field overflow into the next.
pub fn parse_default(text: &str) -> Option<DateTime> {
    let number = |digits: &str, most: usize| {
        digits.parse::<i64>().ok().filter(|_| digits.len() <= most && digits.bytes().all(|b| b.is_ascii_digit()))
    };
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let ([year, month, day], [hour, minute, second]) = (three(date, '-')?, three(time, ':')?);
    let start = Date::new(number(year, 10)?.try_into().ok()?, 1, 1).ok()?;
    let date = start.checked_add(Span::new().try_months(number(month, 2)? - 1).ok()?).ok()?;
    let seconds =
        (number(day, 2)? - 1) * 86_400 + number(hour, 2)? * 3600 + number(minute, 2)? * 60 + number(second, 2)?;
    let nanos = number(fraction, 9)? * 10i64.pow(9 - fraction.len() as u32);
    DateTime::from(date).checked_add(SignedDuration::from_secs(seconds) + SignedDuration::from_nanos(nanos)).ok()
}

fn three(text: &str, separator: char) -> Option<[&str; 3]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn patterns_read_as_in_java() {
        for (pattern, text, expected) in [
            ("yyyy-MM-dd", "2024-02-31", Some("2024-02-29T00:00:00")),
            ("yyyyMMddHH", "2024010223", Some("2024-01-02T23:00:00")),
            ("yMMdd", "20240102", Some("2024-01-02T00:00:00")),
            ("yy/M/d H:m", "24/1/2 3:04", Some("2024-01-02T03:04:00")),
            ("yyyy-MM-dd'T'HH:mm:ss.SS", "2024-01-02T03:04:05.06", Some("2024-01-02T03:04:05.06")),
            ("yyyy-MM-dd HH:mm", "2024-01-02 24:00", Some("2024-01-03T00:00:00")),
            ("yyyy-MM-dd hh", "2024-01-02 11", Some("2024-01-02T00:00:00")),
            ("dd MMM yyyy hh a", "02 Mar 2024 12 PM", Some("2024-03-02T12:00:00")),
            ("yyyyDDD", "2024060", Some("2024-02-29T00:00:00")),
            ("yyyy-MM-dd HH:mm", "2024-01-02 24:01", None),
            ("yyyy-MM-dd", "2024-1-02", None),
            ("yyyy-MM-dd", "2024-01-32", None),
            ("yyyy-MM-dd", "2024-13-01", None),
            ("yyyy-MM-dd", "2024-01-02 ", None),
            ("yyyyMMdd", "202401011", None),
            ("yyyyMd", "202411", None),
            ("yyyy-MM", "2024-01", None),
        ] {
            let parsed = TimePattern::compile(pattern).unwrap().parse(text).map(|time| time.to_string());
            assert_eq!(parsed.as_deref(), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn letters_that_we_do_not_implement_are_refused() {
        for pattern in ["YYYY-MM-dd", "yyyy-MM-ddTHH", "yyyy[-MM]", "yyyy'", "yyyy-ww", "ddd"] {
            assert!(TimePattern::compile(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn the_default_form_is_lenient() {
        let parse = |text| parse_default(text).map(|time| time.to_string());
        assert_eq!(parse("2023-13-1").unwrap(), "2024-01-01T00:00:00");
        assert_eq!(parse("2024-2-30 25:0:0.5").unwrap(), "2024-03-02T01:00:00.5");
        assert_eq!([parse("20240101"), parse("2024-01-01 10:00"), parse("2024-01-01 1:1:1.")], [None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1024, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn printed_times_read_back(millis in 0..4_000_000_000_000i64) {
            let time = clock::wall_clock(millis);
            let compact = TimePattern::compile("yyyyMMddHHmmssSSS").unwrap();
            prop_assert_eq!(compact.parse(&time.strftime("%Y%m%d%H%M%S%3f").to_string()), Some(time));
            prop_assert_eq!(parse_default(&time.strftime("%Y-%-m-%-d %-H:%M:%S.%3f").to_string()), Some(time));
        }

        #[test]
        fn no_time_comes_from_a_pattern_without_a_year(pattern in "[yuMdDHhamsS' :é-]{0,12}", text in "[0-9 :é-]{0,24}") {
            let parsed = TimePattern::compile(&pattern).ok().and_then(|pattern| pattern.parse(&text));
            prop_assert!(parsed.is_none() || pattern.contains(['y', 'u']));
            prop_assert!(parse_default(&text).is_none() || text.contains('-'));
        }
    }
}
