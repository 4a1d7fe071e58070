//! How counts, age and consumers bound an expiry of snapshots or changelogs. No I/O.

use std::fmt;

use crate::{Error, Result, paimon::roots::Consumer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Limits {
    retain_min: i64,
    retain_max: i64,
    pub max_deletes: usize,
}

/// Why the oldest remaining snapshot or changelog stays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Keep {
    WithinMinimum(i64),
    UnreadBy(String),
    TooYoung,
    DeleteLimit(usize),
    NewestChangelog,
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WithinMinimum(count) => write!(f, "retain_min keeps the newest {count}"),
            Self::UnreadBy(consumer) => write!(f, "consumer {consumer} has yet to read it"),
            Self::TooYoung => f.write_str("it is not old enough for the cut-off"),
            Self::DeleteLimit(count) => write!(f, "max_deletes allows {count} in one call"),
            Self::NewestChangelog => f.write_str("the newest changelog always stays, unless delete_all is given"),
        }
    }
}

/// Everything below `id` expires.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct End {
    pub id: i64,
    pub keep: Keep,
}

impl End {
    /// The earlier of the two, or this one if they are level.
    pub(crate) fn at_most(self, id: i64, keep: Keep) -> Self {
        if id < self.id { Self { id, keep } } else { self }
    }
}

impl Limits {
    pub(crate) fn new(retain_min: i32, retain_max: i32, max_deletes: i32) -> Result<Self> {
        for (name, value) in [("retain_max", retain_max), ("retain_min", retain_min)] {
            if value < 1 {
                return Err(Error::invalid(format!(
                    "{name} ({value}) must be at least 1, so that the latest snapshot stays"
                )));
            }
        }
        if retain_max < retain_min {
            return Err(Error::invalid(format!(
                "retain_max ({retain_max}) must not be less than retain_min ({retain_min}), which comes from the call or \
                 the table's options; pass a lower retain_min too"
            )));
        }
        let max_deletes = usize::try_from(max_deletes)
            .map_err(|_| Error::invalid(format!("max_deletes ({max_deletes}) must not be negative")))?;
        Ok(Self { retain_min: retain_min.into(), retain_max: retain_max.into(), max_deletes })
    }

    /// Ids below this expire whatever their age, unless [`Limits::ceiling`] keeps them.
    pub(crate) fn age_counts_from(&self, latest: i64) -> i64 {
        latest - self.retain_max + 1
    }

    /// How far the minimum and the consumers let an expiry go.
    pub(crate) fn ceiling(&self, latest: i64, consumers: &[Consumer]) -> End {
        let minimum = End { id: latest - self.retain_min + 1, keep: Keep::WithinMinimum(self.retain_min) };
        consumers
            .iter()
            .fold(minimum, |end, consumer| end.at_most(consumer.next_snapshot, Keep::UnreadBy(consumer.id.clone())))
    }

    /// Applies `max_deletes` to the ids that exist, so that a hole does not use it up. Also returns how many stay due.
    pub(crate) fn capped(&self, end: End, ids: impl Iterator<Item = i64>) -> (End, usize) {
        let left: Vec<i64> = ids.take_while(|id| *id < end.id).skip(self.max_deletes).collect();
        match left.first() {
            Some(first) => (end.at_most(*first, Keep::DeleteLimit(self.max_deletes)), left.len()),
            None => (end, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_that_could_take_the_latest_snapshot_are_refused() {
        for (min, max, deletes) in [(0, 5, 1), (1, 0, 1), (-3, -2, 1), (3, 2, 1), (1, 2, -1)] {
            assert!(Limits::new(min, max, deletes).is_err(), "{min} {max} {deletes}");
        }
    }

    #[test]
    fn a_hole_does_not_use_up_the_delete_limit() {
        let limits = Limits::new(1, 1, 3).unwrap();
        let (end, left) = limits.capped(limits.ceiling(30, &[]), [1, 2, 21, 22, 23, 30].into_iter());
        assert_eq!((end, left), (End { id: 22, keep: Keep::DeleteLimit(3) }, 2));
    }
}
