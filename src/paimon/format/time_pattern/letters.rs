//! What each run of a pattern's letters stands for.

use super::{
    fields::Unit,
    token::{Number, Sign, Token},
    zone::ZoneForm,
};

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS: [&str; 7] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const NUMERALS: [&str; 12] = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"];
const UNBOUNDED: usize = 19;

/// `None` for what Java refuses, and for `B`, `F` and one-letter weekdays, which depend on its version.
pub(super) fn token(letter: char, count: usize) -> Option<Token> {
    let number =
        |unit, max_digits, sign| Number { unit, min_digits: count, max_digits, sign, reserved: 0, scale: 1, offset: 0 };
    let unsigned = |unit, max_digits| number(unit, max_digits, Sign::Never);
    let small = |unit| match count {
        1 => Some(number(unit, UNBOUNDED, Sign::Minus)),
        2 => Some(unsigned(unit, 2)),
        _ => None,
    };
    let year = |unit| match count {
        1 | 3 => number(unit, UNBOUNDED, Sign::Minus),
        2 => Number { offset: 2000, ..unsigned(unit, 2) },
        _ => number(unit, UNBOUNDED, Sign::PlusIfLonger),
    };
    let names = |unit, names: &'static [&'static str]| Some(Token::Name(unit, names));
    let offset = |letters, has_z| Some(Token::Zone(ZoneForm::Offset { letters, has_z }));
    Some(Token::Number(match (letter, count) {
        ('G', 1..=3) => return names(Unit::Era, &["BC", "AD"]),
        ('G', 4 | 5) => return names(Unit::Era, &["BCE", "CE"]),
        ('y', ..=UNBOUNDED) => year(Unit::YearOfEra),
        ('u', ..=UNBOUNDED) => year(Unit::Year),
        ('Y', ..=UNBOUNDED) => year(Unit::WeekYear),
        ('Q', 3 | 4) | ('q', 4) => return names(Unit::Quarter, &["Q1", "Q2", "Q3", "Q4"]),
        ('Q', 5) | ('q', 3 | 5) => return names(Unit::Quarter, &NUMERALS[..4]),
        ('Q' | 'q', _) => small(Unit::Quarter)?,
        ('M' | 'L', 3 | 4) => return names(Unit::Month, &MONTHS),
        ('M' | 'L', 5) => return names(Unit::Month, &NUMERALS),
        ('M' | 'L', _) => small(Unit::Month)?,
        ('w', 1 | 2) => unsigned(Unit::Week, 2),
        ('W', 1) => unsigned(Unit::WeekOfMonth, 1),
        ('E', 1..=4) | ('e' | 'c', 3 | 4) => return names(Unit::Weekday, &WEEKDAYS),
        ('e', 1 | 2) | ('c', 1) => unsigned(Unit::Weekday, count),
        ('d', _) => small(Unit::Day)?,
        ('D', 1) => small(Unit::DayOfYear)?,
        ('D', 2 | 3) => unsigned(Unit::DayOfYear, 3),
        ('g', ..=UNBOUNDED) => number(Unit::JulianDay, UNBOUNDED, Sign::Minus),
        ('a', 1) => return names(Unit::HalfDay, &["AM", "PM"]),
        ('H', _) => small(Unit::Hour)?,
        ('k', _) => small(Unit::ClockHour)?,
        ('K', _) => small(Unit::HourOfHalf)?,
        ('h', _) => small(Unit::ClockHourOfHalf)?,
        ('m', _) => small(Unit::Minute)?,
        ('s', _) => small(Unit::Second)?,
        ('S', 1..=9) => Number { scale: 10i64.pow(9 - count as u32), ..unsigned(Unit::Nano, count) },
        ('n', ..=UNBOUNDED) => unsigned(Unit::Nano, UNBOUNDED),
        ('A', ..=UNBOUNDED) => unsigned(Unit::MilliOfDay, UNBOUNDED),
        ('N', ..=UNBOUNDED) => unsigned(Unit::NanoOfDay, UNBOUNDED),
        ('X', 1..=5) | ('Z', 5) => return offset(count, true),
        ('x', 1..=5) => return offset(count, false),
        ('Z', 1..=3) => return offset(2, false),
        ('O', 1 | 4) | ('Z', 4) => return Some(Token::Zone(ZoneForm::Gmt { is_full: count == 4 })),
        ('V', 2) | ('z', 1..=4) | ('v', 1 | 4) => return Some(Token::Zone(ZoneForm::Id)),
        _ => return None,
    }))
}
