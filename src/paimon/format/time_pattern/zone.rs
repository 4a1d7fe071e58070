//! Offsets and zones in a text. Paimon drops them and keeps the wall clock, but they must be well formed.

use std::sync::LazyLock;

use jiff::tz::TimeZoneDatabase;

use super::fields::{Fields, MAX_OFFSET, Miss, Unit};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ZoneForm {
    /// By the number of letters: `+HH[mm]`, `+HHmm`, `+HH:mm`, `+HHmm[ss]` or `+HH:mm[:ss]`.
    Offset { letters: usize, has_z: bool },
    /// `GMT+8`, or in full `GMT+08:00`.
    Gmt { is_full: bool },
    /// `Asia/Shanghai`, `UTC+08:00` or `+08:00`.
    Id,
}

impl ZoneForm {
    pub(super) fn read<'t>(self, text: &'t str, fields: &mut Fields) -> Result<&'t str, Miss> {
        let (seconds, rest) = match self {
            Self::Offset { has_z: true, .. } if text.starts_with('Z') => (0, &text[1..]),
            Self::Offset { letters, has_z } => offset(text, letters, has_z)?,
            Self::Gmt { is_full } => after_gmt(text.strip_prefix("GMT").ok_or(Miss::Here)?, is_full)?,
            Self::Id => return id(text),
        };
        fields.set(Unit::Offset, seconds).ok_or(Miss::Here).map(|()| rest)
    }
}

fn sign(text: &str) -> Option<(i64, &str)> {
    text.strip_prefix('+').map(|rest| (1, rest)).or_else(|| Some((-1, text.strip_prefix('-')?)))
}

fn digits<'t>(text: &'t str, separator: &str, count: usize) -> Option<(i64, &'t str)> {
    let (digits, rest) = text.strip_prefix(separator)?.split_at_checked(count)?;
    digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit())).zip(Some(rest))
}

fn offset(text: &str, letters: usize, has_z: bool) -> Result<(i64, &str), Miss> {
    let separator = if letters == 3 || letters == 5 { ":" } else { "" };
    // Java looks for the text of zero first, and then takes no more.
    let zero = if letters == 1 { "+00".to_owned() } else { format!("+00{separator}00") };
    if let Some(rest) = text.strip_prefix(&zero).filter(|_| !has_z) {
        return Ok((0, rest));
    }
    let part = |text, separator| digits(text, separator, 2).filter(|(value, _)| *value < 60);
    let (sign, rest) = sign(text).ok_or(Miss::Here)?;
    let (hours, rest) = part(rest, "").ok_or(Miss::Here)?;
    let (minutes, rest) = part(rest, separator).or((letters == 1).then_some((0, rest))).ok_or(Miss::Here)?;
    let (seconds, rest) = part(rest, separator).filter(|_| letters > 3).unwrap_or((0, rest));
    if hours > 23 { Err(Miss::Everywhere) } else { Ok((sign * (hours * 3600 + minutes * 60 + seconds), rest)) }
}

fn after_gmt(text: &str, is_full: bool) -> Result<(i64, &str), Miss> {
    let Some((sign, rest)) = sign(text) else { return Ok((0, text)) };
    let hours = digits(rest, "", 2).or_else(|| digits(rest, "", 1).filter(|_| !is_full));
    let (hours, rest) = hours.ok_or(Miss::Here)?;
    let (seconds, rest) = match digits(rest, ":", 2) {
        Some((minutes, rest)) => {
            let (seconds, rest) = digits(rest, ":", 2).unwrap_or((0, rest));
            (minutes * 60 + seconds, rest)
        }
        None if is_full => return Err(Miss::Here),
        None => (0, rest),
    };
    Ok((sign * (hours * 3600 + seconds), rest))
}

fn id(text: &str) -> Result<&str, Miss> {
    static REGIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let names = TimeZoneDatabase::bundled().available().map(|name| name.as_str().to_owned()).collect::<Vec<_>>();
        let unknown_to_java = ["EST", "HST", "MST", "ROC", "Factory"];
        names.into_iter().filter(|name| !unknown_to_java.contains(&name.as_str())).chain(["Z".to_owned()]).collect()
    });
    let after_prefix = ["GMT0", "GMT", "UTC", "UT"].iter().find_map(|prefix| text.strip_prefix(prefix));
    match (offset(after_prefix.unwrap_or(text), 5, true), after_prefix) {
        (_, Some(rest)) if text.starts_with("GMT0") => Ok(rest),
        (Ok((seconds, rest)), _) => (seconds.abs() <= MAX_OFFSET).then_some(rest).ok_or(Miss::Here),
        (Err(Miss::Everywhere), _) => Err(Miss::Everywhere),
        (Err(Miss::Here), Some(rest)) => Ok(rest),
        (Err(Miss::Here), None) => {
            let rests = REGIONS.iter().filter_map(|name| text.strip_prefix(name));
            rests.min_by_key(|rest| rest.len()).ok_or(Miss::Here)
        }
    }
}
