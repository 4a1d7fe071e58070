//! Dates and timestamps as Java's reader gives them to Iceberg: in UTC, and in the hybrid calendar.

use arrow::{array::timezone::Tz, datatypes::TimestampSecondType, temporal_conversions::as_datetime_with_timezone};
use jiff::{Timestamp, civil, tz::TimeZone};

use crate::{Error, Result, clock};

const DAY: i64 = 86_400;
/// After 400 years, dates fall on the same weekdays again.
const CYCLE: i64 = 146_097 * DAY;
const YEAR_1_DAY: i64 = -719_162;
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const YEAR_1900: i64 = -2_208_988_800;
const YEAR_2015: i64 = 1_420_070_400;
const YEAR_2100: i64 = 4_102_444_800;

/// The day of the Julian calendar that has the name of this day of the proleptic Gregorian one.
pub(super) fn hybrid_day(proleptic: i64) -> Result<i64> {
    if proleptic >= FIRST_GREGORIAN_DAY {
        return Ok(proleptic);
    }
    let start = Timestamp::from_second(proleptic.saturating_mul(DAY)).ok().filter(|_| proleptic >= YEAR_1_DAY);
    let start = start.ok_or_else(|| Error::unsupported("it has a date before the year 1 in the proleptic calendar"))?;
    let date = TimeZone::UTC.to_datetime(start);
    let year = i64::from(date.year()) - i64::from(date.month() <= 2);
    Ok(proleptic + year / 100 - year / 400 - 2)
}

/// Turns the two numbers that a stripe stores for a timestamp into the time on the writer's clock.
pub(super) struct Clock {
    /// `None` for UTC.
    zone: Option<Zone>,
    /// When 2015 began there.
    epoch: i64,
    is_proleptic: bool,
}

impl Clock {
    /// Early writers did not name their zone.
    pub(super) fn new(zone: &str, is_proleptic: bool) -> Result<Self> {
        if matches!(zone, "" | "UTC" | "GMT" | "Etc/UTC") {
            return Ok(Self { zone: None, epoch: YEAR_2015, is_proleptic });
        }
        let unknown = || Error::unsupported(format!("its ORC writer's time zone {zone:?} is unknown"));
        let name = SHORT_NAMES.iter().find(|(short, _)| *short == zone).map_or(zone, |(_, name)| name);
        let rules = clock::parse_zone(name).map_err(|_| unknown())?;
        let epoch = rules.to_timestamp(civil::date(2015, 1, 1).into()).map_err(|_| unknown())?.as_second();
        Ok(Self { zone: Some(Zone { history: name.parse().ok(), rules }), epoch, is_proleptic })
    }

    /// Seconds since 1970, and nanoseconds.
    pub(super) fn time(&self, seconds: i64, nanos: i64) -> Result<(i64, i64)> {
        let invalid = || Error::corrupt("it holds an ORC timestamp that is out of range");
        let (digits, zeros) = (i64::from((nanos >> 3) as i32), (nanos & 7) as u32);
        let nanos = if zeros == 0 { digits } else { digits * 10_i64.pow(zeros + 1) };
        if nanos.abs() >= 1_000_000_000 || seconds.unsigned_abs() > 1 << 53 {
            return Err(invalid());
        }
        let mut seconds = seconds + self.epoch;
        // Java's writer rounds its milliseconds towards 1970.
        if (seconds < 0 && nanos > 999_999) || nanos < -999_999 {
            seconds -= 1;
        }
        if let Some(zone) = &self.zone {
            seconds += zone.offset(seconds).ok_or_else(invalid)?;
        }
        if self.is_proleptic {
            seconds = hybrid_day(seconds.div_euclid(DAY))? * DAY + seconds.rem_euclid(DAY);
        }
        Ok((seconds, nanos))
    }
}

struct Zone {
    rules: TimeZone,
    /// The time zone database merges zones that agree since 1970. Java and Arrow follow that, and `rules` do not.
    history: Option<Tz>,
}

impl Zone {
    /// As `java.util.TimeZone` has it, which takes today's standard time for all that is before 1900.
    fn offset(&self, seconds: i64) -> Option<i64> {
        let by_rules = |seconds| Some(i64::from(self.rules.to_offset(Timestamp::from_second(seconds).ok()?).seconds()));
        match (seconds, self.history) {
            (..YEAR_1900, _) => by_rules(YEAR_2100).min(by_rules(YEAR_2100 + 182 * DAY)),
            (..0, Some(history)) => {
                let local = as_datetime_with_timezone::<TimestampSecondType>(seconds, history)?.naive_local();
                Some(local.and_utc().timestamp() - seconds)
            }
            (YEAR_2100.., _) => by_rules(YEAR_2100 + (seconds - YEAR_2100) % CYCLE),
            _ => by_rules(seconds),
        }
    }
}

/// The names that only Java knows.
const SHORT_NAMES: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];
