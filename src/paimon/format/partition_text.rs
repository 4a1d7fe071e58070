//! Partition values as the text that Java gives them in directory names.

use std::fmt::{Display, LowerExp, Write};

use jiff::{civil::DateTime, tz::TimeZone};

use super::row::{KeyType, Value};
use crate::{Error, Result, clock};

/// The value of `partition.legacy-name`.
#[derive(Debug, Clone)]
pub enum Style {
    /// Java's `toString` of the stored value: a date is its day number.
    Legacy,
    /// SQL's cast to a string. Zoned timestamps are shown in the writer's zone.
    Cast(TimeZone),
}

/// `None` for NULL.
pub fn text(value: &Value, key: KeyType, style: &Style) -> Result<Option<String>> {
    Ok(Some(match (value, key, style) {
        (Value::Null, ..) => return Ok(None),
        (Value::Integer(value), KeyType::Boolean, _) => (*value != 0).to_string(),
        (Value::Integer(days), KeyType::Date, Style::Cast(_)) => {
            wall_clock(days * clock::DAY_MILLIS, 0)?.date().to_string()
        }
        (Value::Integer(millis), KeyType::Time { precision }, Style::Cast(_)) => {
            let time = wall_clock(*millis, 0)?;
            let digits = fraction(time, 1).chars().take(precision.min(3) as usize).collect::<String>();
            with_fraction(time.strftime("%H:%M:%S"), &digits)
        }
        (Value::Integer(value), ..) => value.to_string(),
        (Value::Float(value), KeyType::Float, _) => java_float(*value as f32),
        (Value::Float(value), ..) => java_float(*value),
        (Value::Decimal(unscaled), KeyType::Decimal { scale, .. }, _) => plain_decimal(*unscaled, scale as usize),
        (Value::Bytes(_), KeyType::Binary, Style::Legacy) => {
            return Err(Error::unsupported(
                "a binary partition key with `partition.legacy-name` = true has directory names that nobody can reproduce",
            ));
        }
        (Value::Bytes(bytes), ..) => String::from_utf8_lossy(bytes).into_owned(),
        (Value::Timestamp { millis, nanos }, KeyType::Timestamp { precision, zoned }, Style::Cast(zone)) => {
            let time = wall_clock(if zoned { clock::wall_millis(*millis, zone) } else { *millis }, *nanos)?;
            with_fraction(time.strftime("%Y-%m-%d %H:%M:%S"), &fraction(time, precision as usize))
        }
        (Value::Timestamp { millis, nanos }, ..) => iso_local(wall_clock(*millis, *nanos)?),
        (Value::Decimal(unscaled), ..) => unscaled.to_string(),
    }))
}

fn wall_clock(millis: i64, nanos: u32) -> Result<DateTime> {
    let time = clock::wall_clock(millis).checked_add(jiff::SignedDuration::from_nanos(nanos.into()));
    // The last day of 9999, a common marker for "never", lies past the last instant but is a valid wall clock.
    let beyond = millis.saturating_sub(clock::wall_millis_of(clock::wall_clock(millis)).unwrap_or(millis));
    time.and_then(|time| time.checked_add(jiff::SignedDuration::from_millis(beyond)))
        .ok()
        .filter(|time| time.year() >= 0)
        .ok_or_else(|| Error::unsupported("a partition value lies outside the years 0 to 9999"))
}

/// Nine digits, less the trailing zeros past the first `keep`.
fn fraction(time: DateTime, keep: usize) -> String {
    let mut digits = format!("{:09}", time.subsec_nanosecond());
    digits.truncate(digits.trim_end_matches('0').len().max(keep));
    digits
}

fn with_fraction(whole: impl Display, digits: &str) -> String {
    if digits.is_empty() { whole.to_string() } else { format!("{whole}.{digits}") }
}

/// As Java's `LocalDateTime` prints itself.
fn iso_local(time: DateTime) -> String {
    let digits = fraction(time, fraction(time, 0).len().next_multiple_of(3));
    if time.second() == 0 && digits.is_empty() {
        return time.strftime("%Y-%m-%dT%H:%M").to_string();
    }
    with_fraction(time.strftime("%Y-%m-%dT%H:%M:%S"), &digits)
}

fn java_float<F: Copy + Display + LowerExp + Into<f64>>(value: F) -> String {
    let pointed = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    let wide: f64 = value.into();
    match format!("{value:e}").split_once('e') {
        Some((_, "-3" | "-2" | "-1" | "0" | "1" | "2" | "3" | "4" | "5" | "6")) => pointed(&value.to_string()),
        Some((mantissa, exponent)) => format!("{}E{exponent}", pointed(mantissa)),
        None if wide.is_nan() => "NaN".to_owned(),
        None if wide < 0.0 => "-Infinity".to_owned(),
        None => "Infinity".to_owned(),
    }
}

fn plain_decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    with_fraction(format_args!("{}{whole}", if unscaled < 0 { "-" } else { "" }), fraction)
}

/// Whether Java would put this value in the default partition.
pub fn is_blank(text: &str) -> bool {
    let no_break = ['\u{85}', '\u{a0}', '\u{2007}', '\u{202f}'];
    text.chars().all(|c| (c.is_whitespace() && !no_break.contains(&c)) || ('\u{1c}'..='\u{1f}').contains(&c))
}

pub fn escape_into(path: &mut String, text: &str) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(c) {
            // Writing to a string cannot fail.
            let _ = write!(path, "%{:02X}", u32::from(c));
        } else {
            path.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(value: Value, sql: &str) -> [String; 2] {
        let cast = Style::Cast(clock::parse_zone("+08:00").unwrap());
        [Style::Legacy, cast].map(|style| text(&value, KeyType::parse(sql).unwrap(), &style).unwrap().unwrap())
    }

    #[test]
    fn times_have_two_spellings() {
        let at = |millis: i64, nanos| Value::Timestamp { millis: 1_704_103_200_000 + millis, nanos };
        assert_eq!(both(Value::Integer(19723), "DATE"), ["19723", "2024-01-01"]);
        assert_eq!(both(Value::Integer(2_932_896), "DATE"), ["2932896", "9999-12-31"]);
        assert_eq!(both(Value::Integer(3_600_000), "TIME(0)"), ["3600000", "01:00:00"]);
        assert_eq!(both(Value::Integer(120), "TIME(3)"), ["120", "00:00:00.12"]);
        assert_eq!(both(Value::Integer(0), "TIME(3)"), ["0", "00:00:00.0"]);
        assert_eq!(both(at(0, 0), "TIMESTAMP(0)"), ["2024-01-01T10:00", "2024-01-01 10:00:00"]);
        assert_eq!(both(at(100, 0), "TIMESTAMP(6)"), ["2024-01-01T10:00:00.100", "2024-01-01 10:00:00.100000"]);
        assert_eq!(both(at(0, 100_000), "TIMESTAMP(4)"), ["2024-01-01T10:00:00.000100", "2024-01-01 10:00:00.0001"]);
        assert_eq!(both(at(0, 0), "TIMESTAMP_LTZ(3)"), ["2024-01-01T10:00", "2024-01-01 18:00:00.000"]);
    }

    #[test]
    fn numbers_print_as_in_java() {
        let doubles = [1.0, -0.0, 1e10, 0.001, 1.5e-4, 9_999_999.0, 1e7, f64::NAN, f64::NEG_INFINITY].map(java_float);
        assert_eq!(doubles, ["1.0", "-0.0", "1.0E10", "0.001", "1.5E-4", "9999999.0", "1.0E7", "NaN", "-Infinity"]);
        assert_eq!(java_float(0.1f32), "0.1");
        assert_eq!([plain_decimal(-5, 3), plain_decimal(1200, 2), plain_decimal(7, 0)], ["-0.005", "12.00", "7"]);
    }

    #[test]
    fn paths_escape_what_java_escapes() {
        let mut path = String::new();
        escape_into(&mut path, "a/b=c%d:e, é\n");
        assert_eq!(path, "a%2Fb%3Dc%25d%3Ae, é%0A");
        assert!(is_blank("") && is_blank(" \t\u{3000}") && !is_blank("\u{a0}"));
    }
}
