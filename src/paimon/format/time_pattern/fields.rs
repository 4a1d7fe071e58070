//! The values that a text gave, and the time that Java's default, smart, style makes of them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use jiff::{
    SignedDuration, Span,
    civil::{Date, DateTime, date},
};

use crate::clock;

pub(super) const MAX_OFFSET: i64 = 18 * 3600;
const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
const DAY: i64 = 24 * HOUR;

/// Why a part of a pattern does not match.
#[derive(Debug, Clone, Copy)]
pub(super) enum Miss {
    /// An optional section around it is left out.
    Here,
    /// Java throws, so the whole text has no time.
    Everywhere,
}

/// Weeks are those of the root locale: they start on Sunday, and the first has the 1st of its year or month.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    /// 2 is ours.
    Era,
    YearOfEra,
    Year,
    WeekYear,
    Quarter,
    Month,
    Week,
    WeekOfMonth,
    /// 1 is Sunday.
    Weekday,
    Day,
    DayOfYear,
    JulianDay,
    /// 1 is the morning.
    HalfDay,
    Hour,
    ClockHour,
    HourOfHalf,
    ClockHourOfHalf,
    Minute,
    Second,
    Nano,
    MilliOfDay,
    NanoOfDay,
    Offset,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Fields(BTreeMap<Unit, i64>);

impl Fields {
    /// `None` if the unit already has another value.
    pub(super) fn set(&mut self, unit: Unit, value: i64) -> Option<()> {
        (*self.0.entry(unit).or_insert(value) == value).then_some(())
    }

    fn get(&self, unit: Unit) -> Option<i64> {
        self.0.get(&unit).copied()
    }

    /// Removes the units if all are there. What a date was made from is not checked against it.
    fn take<const N: usize>(&mut self, units: [Unit; N]) -> Option<[i64; N]> {
        let has_all = units.iter().all(|unit| self.0.contains_key(unit));
        has_all.then(|| units.map(|unit| self.0.remove(&unit).unwrap_or_default()))
    }

    fn agree(&self, values: &[(Unit, i64)]) -> bool {
        values.iter().all(|(unit, value)| self.get(*unit).is_none_or(|given| given == *value))
    }

    /// `None` without a full date, or if the values contradict each other.
    pub(super) fn resolve(mut self) -> Option<DateTime> {
        let date = self.date()?;
        self.spread_time()?;
        DateTime::from(date).checked_add(SignedDuration::from_nanos(self.nanos_of_day()?)).ok()
    }

    fn date(&mut self) -> Option<Date> {
        use Unit::{Day, DayOfYear, Era, JulianDay, Month, Quarter, Week, WeekOfMonth, WeekYear, Weekday, Year};
        if let Some([year]) = self.take([Unit::YearOfEra]) {
            let year = within(year, 1..=i64::MAX)?;
            let is_ours = self.get(Era).map_or(self.get(Year).is_none_or(|year| year > 0), |era| era == 2);
            self.set(Year, if is_ours { year } else { 1 - year })?;
        }
        let mut dates = Vec::new();
        if let Some([year, month, day]) = self.take([Year, Month, Day]) {
            dates.push(clock::clamped_date(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)?);
        } else if let Some([year, day]) = self.take([Year, DayOfYear]) {
            dates.push(first_of(year, 1)?.with().day_of_year(day.try_into().ok()?).build().ok()?);
        } else if let Some([year, month, week, day]) = self.take([Year, Month, WeekOfMonth, Weekday]) {
            dates.push(in_week(first_of(year, month)?, within(week, 0..=6)?, day)?);
        }
        if self.get(Year).is_none()
            && let Some([year, week, day]) = self.take([WeekYear, Week, Weekday])
        {
            let first = first_of(year, 1)?;
            let weeks = (i64::from(first.days_in_year()) + weekday(first) - 1) / 7;
            dates.push(in_week(first, within(week, 1..=53)?.min(weeks), day)?);
        }
        if let Some([days]) = self.take([JulianDay]) {
            dates.push(plus_days(date(1858, 11, 17), days)?);
        }

        let date = *dates.first().filter(|first| dates.iter().all(|other| other == *first))?;
        // A week is of the year of its Saturday.
        let saturday = plus_days(date, 7 - weekday(date))?;
        let values = [
            (Era, 1 + i64::from(date.year() > 0)),
            (Year, date.year().into()),
            (WeekYear, saturday.year().into()),
            (Quarter, (i64::from(date.month()) + 2) / 3),
            (Month, date.month().into()),
            (Week, (i64::from(saturday.day_of_year()) + 6) / 7),
            (WeekOfMonth, (i64::from(date.day()) + 13 - weekday(date)) / 7),
            (Weekday, weekday(date)),
            (Day, date.day().into()),
            (DayOfYear, date.day_of_year().into()),
        ];
        self.agree(&values).then_some(date)
    }

    /// Turns the other units of time into the hour, the minute, the second and the nanosecond.
    fn spread_time(&mut self) -> Option<()> {
        use Unit::{HalfDay, Hour, HourOfHalf, Minute, Nano, Second};
        if let Some([hour]) = self.take([Unit::ClockHour]) {
            self.set(Hour, within(hour, 0..=24)? % 24)?;
        }
        if let Some([hour]) = self.take([Unit::ClockHourOfHalf]) {
            self.set(HourOfHalf, within(hour, 0..=12)? % 12)?;
        }
        if let Some([half, hour]) = self.take([HalfDay, HourOfHalf]) {
            self.set(Hour, (half - 1) * 12 + within(hour, 0..=11)?)?;
        }
        for (unit, scale) in [(Unit::NanoOfDay, 1), (Unit::MilliOfDay, 1_000_000)] {
            if let Some([value]) = self.take([unit]) {
                let nanos = within(value, 0..=DAY / scale - 1)? * scale + self.get(Nano).unwrap_or(0) % scale;
                self.set(Hour, nanos / HOUR)?;
                self.set(Minute, nanos / SECOND / 60 % 60)?;
                self.set(Second, nanos / SECOND % 60)?;
                self.set(Nano, nanos % SECOND)?;
            }
        }
        // A half of the day alone stands for its middle.
        if let (Some(half), [None, None, None, None]) =
            (self.get(HalfDay), [Hour, Minute, Second, Nano].map(|unit| self.get(unit)))
        {
            self.set(Hour, half * 12 - 6)?;
        }
        Some(())
    }

    /// Midnight, if there is no hour or a unit is missing before a smaller one.
    fn nanos_of_day(&self) -> Option<i64> {
        use Unit::{HalfDay, Hour, HourOfHalf, Minute, Nano, Second};
        let bounded = |unit, most| within(self.get(unit).unwrap_or(0), 0..=most);
        let nano = bounded(Nano, SECOND - 1)?;
        let given = [Hour, Minute, Second, Nano].map(|unit| self.get(unit).is_some());
        if given[0] && given.windows(2).any(|pair| pair[1] && !pair[0]) {
            return Some(0);
        }
        let (hour, seconds) = (bounded(Hour, 24)?, bounded(Minute, 59)? * 60 + bounded(Second, 59)?);
        if !given[0] {
            return bounded(HourOfHalf, 11).map(|_| 0);
        }
        within(self.get(Unit::Offset).unwrap_or(0), -MAX_OFFSET..=MAX_OFFSET)?;
        let agrees = self.agree(&[(HalfDay, hour % 24 / 12 + 1), (HourOfHalf, hour % 12)]);
        within(hour * HOUR + seconds * SECOND + nano, 0..=DAY).filter(|_| agrees)
    }
}

fn within(value: i64, range: RangeInclusive<i64>) -> Option<i64> {
    range.contains(&value).then_some(value)
}

fn first_of(year: i64, month: i64) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, 1).ok()
}

fn plus_days(date: Date, days: i64) -> Option<Date> {
    date.checked_add(Span::new().try_days(days).ok()?).ok()
}

fn weekday(date: Date) -> i64 {
    date.weekday().to_sunday_one_offset().into()
}

/// A day of a week, where week 1 has `first`.
fn in_week(first: Date, week: i64, day: i64) -> Option<Date> {
    plus_days(first, (week - 1) * 7 + within(day, 1..=7)? - weekday(first))
}
