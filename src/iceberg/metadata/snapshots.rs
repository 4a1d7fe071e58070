//! Snapshots, refs and statistics files, in every form that writers have given them.

use std::collections::{BTreeMap, HashMap, HashSet};

use ::iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention};
use serde_json::{Map, Value, json};

use super::json::{each, missing, optional, present, required, strings, time};
use crate::{Error, Result};

/// What the crate's snapshots cannot hold, by snapshot id.
#[derive(Debug, Clone, Default)]
pub(super) struct Oddities {
    /// Of the snapshots that have no manifest list.
    pub manifests: HashMap<i64, Vec<String>>,
    /// Where it is none of the specification's four. Empty for a snapshot without a summary.
    pub operations: HashMap<i64, String>,
}

/// A file of table statistics or partition statistics. A snapshot can have several.
#[derive(Debug, Clone)]
pub(crate) struct Statistics {
    pub snapshot_id: i64,
    pub path: String,
    pub size: u64,
}

/// The snapshots for the crate's parser. One without a manifest list gets an empty path.
pub(super) fn restate(document: &Value, has_sequence_numbers: bool) -> Result<(Vec<Value>, Oddities)> {
    let (mut ids, mut oddities) = (HashSet::new(), Oddities::default());
    let snapshots = each(document, "snapshots", |written| {
        let id: i64 = required(written, "snapshot-id")?;
        if !ids.insert(id) {
            return Err(Error::corrupt(format!("snapshot {id} is listed twice")));
        }
        let list = optional::<&str>(written, "manifest-list")?.filter(|path| !path.is_empty());
        if list.is_none() {
            present(written, "manifests").ok_or_else(|| missing("manifest-list"))?;
            let path =
                |path: &Value| path.as_str().map(str::to_owned).ok_or_else(|| Error::corrupt("it is not a path"));
            oddities.manifests.insert(id, each(written, "manifests", path)?);
        }
        let mut summary = strings(written, "summary")?;
        match summary.get("operation").and_then(Value::as_str) {
            Some("append" | "replace" | "overwrite" | "delete") => {}
            other => {
                let stated = other.or(summary.is_empty().then_some(""));
                oddities.operations.extend(stated.map(|name| (id, name.to_owned())));
                // Java's choice too: an overwrite may have done anything.
                summary.insert("operation".to_owned(), "overwrite".into());
            }
        }
        let number = optional::<i64>(written, "sequence-number")?.filter(|_| has_sequence_numbers);
        let mut restated = json!({
            "snapshot-id": id, "parent-snapshot-id": optional::<i64>(written, "parent-snapshot-id")?,
            "sequence-number": number.unwrap_or(0), "timestamp-ms": time(written, "timestamp-ms")?,
            "manifest-list": list.unwrap_or_default(), "schema-id": optional::<i32>(written, "schema-id")?,
            "first-row-id": optional::<u64>(written, "first-row-id")?,
            "added-rows": optional::<u64>(written, "added-rows")?, "key-id": optional::<&str>(written, "key-id")?,
        });
        restated["summary"] = Value::Object(summary);
        Ok(restated)
    })?;
    Ok((snapshots, oddities))
}

/// Every branch and tag. `main` is among them if there is a current snapshot.
pub(super) fn refs(document: &Value, current: Option<i64>) -> Result<BTreeMap<String, SnapshotReference>> {
    let mut refs = BTreeMap::new();
    for (name, written) in optional::<&Map<String, Value>>(document, "refs")?.into_iter().flatten() {
        refs.insert(name.clone(), reference(written).map_err(|error| error.at(format!("the ref {name:?}")))?);
    }
    if let Some(current) = current {
        let main = SnapshotReference::new(current, SnapshotRetention::branch(None, None, None));
        refs.entry(MAIN_BRANCH.to_owned()).or_insert(main);
    }
    match refs.get(MAIN_BRANCH).map(|main| main.snapshot_id) {
        Some(main) if Some(main) != current => {
            Err(Error::corrupt(format!("the branch main is at snapshot {main}, and `current-snapshot-id` is not")))
        }
        _ => Ok(refs),
    }
}

fn reference(written: &Value) -> Result<SnapshotReference> {
    // Java refuses these, and taken at their word they would expire everything.
    let age = |key: &str| match optional::<i64>(written, key)? {
        Some(millis) if millis <= 0 => Err(Error::corrupt(format!("`{key}` is not above 0"))),
        millis => Ok(millis),
    };
    let max_ref_age_ms = age("max-ref-age-ms")?;
    let retention = match required::<&str>(written, "type")?.to_ascii_lowercase().as_str() {
        "tag" => SnapshotRetention::Tag { max_ref_age_ms },
        "branch" => {
            let minimum = optional(written, "min-snapshots-to-keep")?;
            SnapshotRetention::branch(minimum, age("max-snapshot-age-ms")?, max_ref_age_ms)
        }
        _ => return Err(Error::corrupt("`type` is neither branch nor tag")),
    };
    Ok(SnapshotReference::new(required(written, "snapshot-id")?, retention))
}

pub(super) fn statistics(document: &Value, key: &str) -> Result<Vec<Statistics>> {
    each(document, key, |written| {
        Ok(Statistics {
            snapshot_id: required(written, "snapshot-id")?,
            path: required::<&str>(written, "statistics-path")?.to_owned(),
            size: optional::<i64>(written, "file-size-in-bytes")?.unwrap_or(0).unsigned_abs(),
        })
    })
}
