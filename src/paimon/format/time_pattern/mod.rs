//! Reads a partition's time as Java's `DateTimeFormatter` does in the root locale.

mod fields;
mod letters;
mod token;
mod zone;

use std::{iter::Peekable, str::Chars};

use jiff::{
    SignedDuration, Span,
    civil::{Date, DateTime},
};

use self::{fields::Fields, token::Token};
use crate::{Error, Result};

const MAX_NESTING: usize = 32;

/// A pattern such as `yyyy-MM-dd[ HH:mm]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimePattern(Vec<Token>);

impl TimePattern {
    pub fn compile(pattern: &str) -> Result<Self> {
        let tokens = section(&mut pattern.chars().peekable(), 0);
        tokens.map(Self).map_err(|why| Error::invalid(format!("cannot use the time pattern {pattern:?}: {why}")))
    }

    /// `None` unless the whole text matches and gives a full date. Without an hour the time is midnight.
    pub fn parse(&self, text: &str) -> Option<DateTime> {
        let mut fields = Fields::default();
        token::read_all(&self.0, text, &mut fields).ok().filter(|rest| rest.is_empty())?;
        fields.resolve()
    }
}

type Pattern<'a> = Peekable<Chars<'a>>;

/// The tokens up to the section's `]`, or to the end, which closes every section.
fn section(chars: &mut Pattern<'_>, depth: usize) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    while let Some(c) = chars.next() {
        match c {
            '[' if depth == MAX_NESTING => return Err(format!("it nests more than {MAX_NESTING} sections")),
            '[' => tokens.push(Token::Optional(section(chars, depth + 1)?)),
            ']' if depth == 0 => return Err("a `]` has no `[`".to_owned()),
            ']' => break,
            '\'' => tokens.extend(quoted(chars)?.chars().map(Token::Literal)),
            'p' => {
                let width = run_of(c, chars);
                let letter = chars.next().ok_or("`p` pads nothing")?;
                tokens.push(Token::Padded(width, Box::new(field(letter, chars)?)));
            }
            _ if c.is_ascii_alphabetic() || "{}#".contains(c) => {
                let field = field(c, chars)?;
                if let (Some(Token::Padded(_, padded)), Token::Number(_)) = (tokens.last(), &field)
                    && matches!(**padded, Token::Number(_))
                {
                    return Err("Java fails on a number directly after a padded one".to_owned());
                }
                token::push(&mut tokens, field);
            }
            _ => tokens.push(Token::Literal(c)),
        }
    }
    Ok(tokens)
}

/// How often a letter that was just read stands there.
fn run_of(letter: char, chars: &mut Pattern<'_>) -> usize {
    1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count()
}

fn field(letter: char, chars: &mut Pattern<'_>) -> Result<Token, String> {
    let count = run_of(letter, chars);
    letters::token(letter, count).ok_or_else(|| {
        format!("`{}` is not supported; if it is meant as text, put it in quotes", letter.to_string().repeat(count))
    })
}

/// The text up to the closing quote. Two quotes stand for one, also outside a text.
fn quoted(chars: &mut Pattern<'_>) -> Result<String, String> {
    let mut text = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            '\'' if chars.next_if_eq(&'\'').is_none() => {
                return Ok(if text.is_empty() { "'".to_owned() } else { text });
            }
            c => text.push(c),
        }
    }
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
    use crate::clock;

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
            ("yyyy-MM-dd[ HH[:mm]]", "2024-01-02 03", Some("2024-01-02T03:00:00")),
            ("[yyyyMMdd][yyyy-MM-dd]", "2024-01-02", Some("2024-01-02T00:00:00")),
            ("yyyy-MM-dd HHXXX", "2024-01-02 03+08:00", Some("2024-01-02T03:00:00")),
            ("yyyy-MM-dd HH VV", "2024-01-02 03 Asia/Shanghai", Some("2024-01-02T03:00:00")),
            ("YYYY-ww-EEE", "2025-01-Mon", Some("2024-12-30T00:00:00")),
            ("yyyy-MM-dd a", "2024-01-02 PM", Some("2024-01-02T18:00:00")),
            ("yyyy-MM-dd HH a", "2024-01-02 03 PM", None),
            ("yyyy-MM-dd EEE", "2024-01-02 Mon", None),
            ("yyyy-MM-dd HHXXX", "2024-01-02 03+19:00", None),
            ("YYYY-MM-dd", "2024-01-02", None),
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
        for pattern in ["yyyy-MM-F", "yyyy-MM-ddTHH", "yyyy-MM]", "yyyy'", "ppHmm", "ddd", &"[".repeat(99)] {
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
        fn no_time_comes_from_a_pattern_without_a_year(pattern in r"[yuMdDHhamsSwepXOVAN\[\]' :é-]{0,12}", text in "[0-9 :+Zé-]{0,24}") {
            let parsed = TimePattern::compile(&pattern).ok().and_then(|pattern| pattern.parse(&text));
            prop_assert!(parsed.is_none() || pattern.contains(['y', 'u']));
            prop_assert!(parse_default(&text).is_none() || text.contains('-'));
        }
    }
}
