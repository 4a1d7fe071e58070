//! Which refs and snapshots an expiry removes, as Java's `RemoveSnapshots` decides it. No I/O.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use ::iceberg::spec::{SnapshotRef, SnapshotRetention};

use super::{MAIN_BRANCH, Metadata};
use crate::{Error, Result, error::reason};

/// The limits of a call. A branch's own settings win over them.
#[derive(Debug, Clone)]
pub(crate) struct Retention {
    pub now: i64,
    /// Snapshots committed before this are old.
    pub cutoff: i64,
    pub retain_min: usize,
    pub retain_max: Option<usize>,
    pub max_deletes: Option<usize>,
    /// For refs that set none.
    pub max_ref_age: Option<i64>,
    /// These go whatever their age.
    pub named: Vec<i64>,
    /// Nothing goes if a file that replaced one of theirs is lost.
    pub checks_replacements: bool,
    /// Schemas and partition specs go too, if no snapshot that stays uses them.
    pub cleans_metadata: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Keep {
    Tag(String),
    WithinMinimum(String),
    YoungOnBranch(String),
    YoungOnNoBranch,
    DeleteLimit,
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(name) => write!(f, "named by tag {name}"),
            Self::WithinMinimum(name) => write!(f, "within the minimum of branch {name}"),
            Self::YoungOnBranch(name) => write!(f, "on branch {name} and not old enough"),
            Self::YoungOnNoBranch => f.write_str("on no branch, but not old enough"),
            Self::DeleteLimit => f.write_str("due, but beyond max_deletes"),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Expiry {
    /// Tags and branches that have outlived their lifetime.
    pub refs: Vec<String>,
    /// Oldest first.
    pub snapshots: Vec<i64>,
    pub kept: BTreeMap<i64, Keep>,
    /// The ids of schemas and of partition specs. The collector finds them, as that takes reading manifest lists.
    pub schemas: Vec<i32>,
    pub specs: Vec<i32>,
}

impl Retention {
    pub(crate) fn decide(&self, metadata: &Metadata) -> Result<Expiry> {
        let mut expiry = Expiry::default();
        let mut referenced = HashSet::new();
        for (name, reference) in &metadata.refs {
            let head = metadata.named_snapshot(reference.snapshot_id)?;
            let (SnapshotRetention::Tag { max_ref_age_ms } | SnapshotRetention::Branch { max_ref_age_ms, .. }) =
                reference.retention;
            let age = self.now.saturating_sub(head.timestamp_ms());
            if name != MAIN_BRANCH && max_ref_age_ms.or(self.max_ref_age).is_some_and(|lifetime| age > lifetime) {
                expiry.refs.push(name.clone());
                continue;
            }
            if self.named.contains(&reference.snapshot_id) {
                let message = format!("snapshot {} cannot expire while {name:?} refers to it", reference.snapshot_id);
                return Err(Error::precondition(reason::SNAPSHOT_IN_USE, message));
            }
            let SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, .. } = reference.retention
            else {
                expiry.kept.insert(reference.snapshot_id, Keep::Tag(name.clone()));
                continue;
            };
            let minimum = min_snapshots_to_keep.map_or(self.retain_min, |count| count.max(1) as usize);
            let (cutoff, maximum) = match max_snapshot_age_ms {
                Some(age) => (self.now.saturating_sub(age), None),
                None => (self.cutoff, self.retain_max),
            };
            referenced.extend(metadata.ancestors(reference.snapshot_id).map(|snapshot| snapshot.snapshot_id()));
            for (newer, snapshot) in metadata.ancestors(reference.snapshot_id).enumerate() {
                let keep = if newer < minimum {
                    Keep::WithinMinimum(name.clone())
                } else if snapshot.timestamp_ms() >= cutoff && maximum.is_none_or(|maximum| newer < maximum) {
                    Keep::YoungOnBranch(name.clone())
                } else {
                    break;
                };
                expiry.kept.entry(snapshot.snapshot_id()).or_insert(keep);
            }
        }
        for snapshot in metadata.oldest_first() {
            let id = snapshot.snapshot_id();
            if self.named.contains(&id) {
                expiry.kept.remove(&id);
            } else if !referenced.contains(&id) && self.spares_unreferenced(snapshot) {
                expiry.kept.entry(id).or_insert(Keep::YoungOnNoBranch);
            }
            if expiry.kept.contains_key(&id) {
                continue;
            }
            if self.max_deletes.is_some_and(|limit| expiry.snapshots.len() >= limit) {
                expiry.kept.insert(id, Keep::DeleteLimit);
            } else {
                expiry.snapshots.push(id);
            }
        }
        Ok(expiry)
    }

    /// A staged write is not history yet, so no count may take it.
    fn spares_unreferenced(&self, snapshot: &SnapshotRef) -> bool {
        let is_staged = snapshot.summary().additional_properties.contains_key("wap.id");
        snapshot.timestamp_ms() >= self.cutoff && (self.retain_max.is_none() || is_staged)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// Snapshot N, counted from 1, is committed at the time N.
    fn table(parents: &[i64], refs: Value) -> Metadata {
        let snapshot = |(id, parent): (i64, &i64)| json!({"snapshot-id": id, "parent-snapshot-id": parent, "timestamp-ms": id, "manifest-list": "/t/l"});
        let document = json!({
            "format-version": 1, "location": "/t", "last-updated-ms": 99, "last-column-id": 0, "partition-spec": [],
            "schema": {"type": "struct", "fields": []}, "current-snapshot-id": refs["main"]["snapshot-id"],
            "refs": refs, "snapshots": (1..).zip(parents).map(snapshot).collect::<Vec<_>>(),
        });
        Metadata::from_json("/t/v1".into(), document).unwrap()
    }

    fn before(cutoff: i64) -> Retention {
        let named = Vec::new();
        Retention {
            now: 100,
            cutoff,
            retain_min: 1,
            retain_max: None,
            max_deletes: None,
            max_ref_age: None,
            named,
            checks_replacements: true,
            cleans_metadata: false,
        }
    }

    fn to(id: i64, kind: &str) -> Value {
        json!({"snapshot-id": id, "type": kind})
    }

    #[test]
    fn a_branch_keeps_its_own_minimum_and_a_tag_lives_out_its_lifetime() {
        let audit = json!({"snapshot-id": 4, "type": "branch", "min-snapshots-to-keep": 2});
        let brief = json!({"snapshot-id": 2, "type": "tag", "max-ref-age-ms": 5});
        let refs = json!({"main": to(6, "branch"), "audit": audit, "first": to(1, "tag"), "brief": brief});
        let expiry = Retention { retain_max: Some(1), ..before(0) }.decide(&table(&[0, 1, 2, 3, 4, 5], refs)).unwrap();
        assert_eq!((expiry.refs, expiry.snapshots), (vec!["brief".to_owned()], vec![2, 5]));
    }

    #[test]
    fn what_a_rollback_abandoned_goes_by_age_or_by_a_maximum() {
        let rolled_back = table(&[0, 1, 2, 3], json!({"main": to(2, "branch")}));
        assert_eq!(before(4).decide(&rolled_back).unwrap().snapshots, [1, 3]);
        assert_eq!(Retention { retain_max: Some(2), ..before(0) }.decide(&rolled_back).unwrap().snapshots, [3, 4]);
    }

    proptest! {
        #[test]
        fn no_ref_loses_its_snapshot(
            parents in prop::collection::vec(0..9_i64, 8), [main, side, tag] in [1..9_i64, 1..9, 1..9],
            cutoff in 0..12_i64, retain_max in prop::option::of(1..4_usize), named in prop::collection::vec(1..9_i64, 0..2),
        ) {
            let refs = json!({"main": to(main, "branch"), "side": to(side, "branch"), "tag": to(tag, "tag")});
            let is_held = |id: &i64| [main, side, tag].contains(id);
            match (Retention { retain_max, named: named.clone(), ..before(cutoff) }).decide(&table(&parents, refs)) {
                Ok(expiry) => {
                    prop_assert!(!expiry.snapshots.iter().any(is_held));
                    prop_assert_eq!(expiry.snapshots.len() + expiry.kept.len(), parents.len());
                }
                Err(_) => prop_assert!(named.iter().any(is_held)),
            }
        }
    }
}
