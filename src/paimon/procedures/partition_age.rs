//! How old a partition is, by its values or by its last update. No I/O.

use jiff::tz::TimeZone;

use crate::{
    Error, Result, clock,
    paimon::{
        format::{
            layout::Layout,
            partition_text::{self, Style},
            row::{KeyType, Value},
            time_pattern::{TimePattern, parse_default},
        },
        state::PartitionTotals,
    },
};

pub(crate) const STRATEGIES: [&str; 2] = ["values-time", "update-time"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Piece {
    Literal(char),
    /// A position among the partition keys.
    Key(usize),
}

#[derive(Debug, Clone)]
pub(crate) enum Strategy {
    ValuesTime { pieces: Vec<Piece>, formatter: Option<TimePattern> },
    UpdateTime,
}

impl Strategy {
    pub(crate) fn new(name: &str, pattern: Option<&str>, formatter: Option<&str>, keys: &[String]) -> Result<Self> {
        match name {
            "values-time" => Ok(Self::ValuesTime {
                pieces: pattern.map_or(Ok(vec![Piece::Key(0)]), |pattern| pieces(pattern, keys))?,
                formatter: formatter.map(TimePattern::compile).transpose()?,
            }),
            "update-time" => Ok(Self::UpdateTime),
            _ => Err(Error::invalid(format!("unknown expire_strategy {name:?}; use {}", STRATEGIES.join(" or ")))),
        }
    }

    /// The partition's time on the wall clock of `zone`, counted as if it were UTC. `None` if it has none.
    pub(crate) fn time(
        &self,
        layout: &Layout,
        values: &[Value],
        totals: &PartitionTotals,
        zone: &TimeZone,
    ) -> Option<i64> {
        let Self::ValuesTime { pieces, formatter } = self else { return totals.last_update };
        let key = |index: usize| values.get(index).zip(layout.partition_types.get(index).copied());
        if let [Piece::Key(index)] = pieces[..] {
            match key(index)? {
                (Value::Integer(days), KeyType::Date) => return Some(days * clock::DAY_MILLIS),
                (Value::Timestamp { millis, .. }, KeyType::Timestamp { zoned: true, .. }) => {
                    return Some(clock::wall_millis(*millis, zone));
                }
                (Value::Timestamp { millis, .. }, _) => return Some(*millis),
                _ => {}
            }
        }
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Literal(c) => text.push(*c),
                Piece::Key(index) => {
                    let (value, key_type) = key(*index)?;
                    // Java would put a date's day number here, which no pattern reads.
                    let style = if key_type == KeyType::Date { Style::Cast(zone.clone()) } else { Style::Legacy };
                    text += &partition_text::text(value, key_type, &style).ok()??;
                }
            }
        }
        clock::wall_millis_of(
            formatter.as_ref().map_or_else(|| parse_default(&text), |formatter| formatter.parse(&text))?,
        )
    }
}

/// Longer keys are tried first, so that `$dt1` is safe beside `$dt`.
fn pieces(pattern: &str, keys: &[String]) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), pattern.chars());
    while let Some(c) = rest.next() {
        let named = keys.iter().enumerate().filter(|_| c == '$');
        let named = named.filter_map(|(index, key)| Some((index, rest.as_str().strip_prefix(key)?)));
        match named.min_by_key(|(_, after)| after.len()) {
            Some((index, after)) => {
                pieces.push(Piece::Key(index));
                rest = after.chars();
            }
            None => pieces.push(Piece::Literal(c)),
        }
    }
    // A constant time would expire every partition at once.
    if !pieces.iter().any(|piece| matches!(piece, Piece::Key(_))) {
        let keys = keys.iter().map(|key| format!("${key}")).collect::<Vec<_>>().join(", ");
        return Err(Error::invalid(format!(
            "the timestamp_pattern {pattern:?} names no partition key; use any of {keys}"
        )));
    }
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_key_wins_and_some_key_is_required() {
        let keys = ["dt".to_owned(), "dt1".to_owned()];
        assert_eq!(pieces("$dt1$dt$", &keys).unwrap(), [Piece::Key(1), Piece::Key(0), Piece::Literal('$')]);
        assert!(pieces("2020-01-01", &keys).is_err() && pieces("$day", &keys).is_err());
    }
}
