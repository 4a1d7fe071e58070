//! A `v<N>.metadata.json` file. Fields that are not named here pass through unchanged.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Result, paimon::format::snapshot::Snapshot};

pub(crate) const FIRST_PARTITION_FIELD_ID: i64 = 1000;
/// Iceberg's own branch, which no tag may be called.
pub(crate) const MAIN_REF: &str = "main";
/// The summary entry that names the Paimon commit.
pub(crate) const IDENTITY: &str = "paimon-commit-identity";
/// In front of an identity, it makes Java's next commit rebuild the view under the same UUID.
pub(crate) const PROVISIONAL: &str = "provisional:";
/// The summary entry of the snapshots that we publish.
pub(crate) const ENGINE: (&str, &str) = ("engine-name", "lakeside");

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Metadata {
    pub format_version: i64,
    pub table_uuid: String,
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i64,
    pub schemas: Vec<Value>,
    pub current_schema_id: i64,
    /// Oldest first. The ids are those of the Paimon snapshots.
    pub snapshots: Vec<Listed>,
    pub current_snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refs: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A snapshot of the Iceberg history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Listed {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
    pub summary: Map<String, Value>,
    pub manifest_list: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Listed {
    pub(crate) fn summary(&self, key: &str) -> Option<&str> {
        self.summary.get(key)?.as_str()
    }

    pub(crate) fn list_name(&self) -> &str {
        file_name(&self.manifest_list)
    }

    /// Whether it was made from this commit, and not from another that had the same id.
    pub(crate) fn is_of(&self, snapshot: &Snapshot) -> bool {
        self.snapshot_id == snapshot.id
            && match self.summary(IDENTITY) {
                Some(found) => found.trim_start_matches(PROVISIONAL) == identity(snapshot),
                // Older writers name no commit, but publish after it.
                None => self.timestamp_ms >= snapshot.time_millis,
            }
    }

    pub(crate) fn is_provisional(&self) -> bool {
        self.summary(IDENTITY).is_some_and(|identity| identity.starts_with(PROVISIONAL))
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.summary(ENGINE.0) == Some(ENGINE.1)
    }
}

pub(crate) fn identity(snapshot: &Snapshot) -> String {
    let Snapshot { commit_user, commit_identifier, time_millis, .. } = snapshot;
    snapshot.uuid.clone().unwrap_or_else(|| format!("{commit_user}:{commit_identifier}:{time_millis}"))
}

/// Paimon finds its Iceberg files by name, whatever directory the metadata spells out. So do we.
pub(crate) fn file_name(path: &str) -> &str {
    crate::storage::split_name(path).1
}

impl Metadata {
    /// A new table with this partition spec, and as yet no location, schema or snapshot.
    pub(crate) fn new(spec_fields: Value) -> Self {
        let last_partition_id = spec_fields.as_array().and_then(|fields| fields.last()).map(|field| &field["field-id"]);
        let rest = [
            ("last-partition-id", last_partition_id.cloned().unwrap_or((FIRST_PARTITION_FIELD_ID - 1).into())),
            ("partition-specs", json!([{"spec-id": 0, "fields": spec_fields}])),
            ("default-spec-id", 0.into()),
            ("sort-orders", json!([{"order-id": 0, "fields": []}])),
            ("default-sort-order-id", 0.into()),
            ("properties", json!({})),
        ];
        let rest = rest.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Self { table_uuid: uuid::Uuid::new_v4().to_string(), refs: Some(Map::new()), rest, ..Self::default() }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let metadata: Self = serde_json::from_slice(bytes).map_err(|error| Error::corrupt(error.to_string()))?;
        if !(2..=3).contains(&metadata.format_version) {
            return Err(Error::corrupt(format!("its format version is {}, not 2 or 3", metadata.format_version)));
        }
        if metadata.head().is_none() {
            return Err(Error::corrupt(format!("it lacks its current snapshot, {}", metadata.current_snapshot_id)));
        }
        Ok(metadata)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(|error| Error::internal(error.to_string()))
    }

    pub(crate) fn listed(&self, id: i64) -> Option<&Listed> {
        self.snapshots.iter().find(|listed| listed.snapshot_id == id)
    }

    pub(crate) fn head(&self) -> Option<&Listed> {
        self.listed(self.current_snapshot_id)
    }

    /// By name, the snapshot of each tag that readers find.
    pub(crate) fn tags(&self) -> BTreeMap<&str, i64> {
        let tags = self.refs.iter().flatten().filter(|(_, reference)| reference["type"] == "tag");
        tags.filter_map(|(name, reference)| Some((name.as_str(), reference["snapshot-id"].as_i64()?))).collect()
    }

    /// Drops snapshots from the history, with whatever else names them.
    pub(crate) fn retain_snapshots(&mut self, keep: impl Fn(&Listed) -> bool) {
        let dropped: BTreeSet<i64> =
            self.snapshots.iter().filter(|listed| !keep(listed)).map(|listed| listed.snapshot_id).collect();
        self.snapshots.retain(keep);
        let stays = |entry: &Value| entry["snapshot-id"].as_i64().is_none_or(|id| !dropped.contains(&id));
        for key in ["snapshot-log", "statistics", "partition-statistics"] {
            if let Some(Value::Array(entries)) = self.rest.get_mut(key) {
                entries.retain(stays);
            }
        }
        if let Some(refs) = &mut self.refs {
            refs.retain(|_, reference| stays(reference));
        }
    }

    pub(crate) fn set_head(&mut self, id: i64) {
        (self.current_snapshot_id, self.last_sequence_number) = (id, id);
        if let Some(Value::Object(main)) = self.refs.as_mut().and_then(|refs| refs.get_mut(MAIN_REF)) {
            main.insert("snapshot-id".into(), id.into());
        }
    }

    /// Makes these the refs that stand for Paimon tags. Other refs stay while their snapshot is listed.
    pub(crate) fn set_tags(&mut self, tags: &BTreeMap<&str, i64>) {
        let mut refs = self.refs.clone().unwrap_or_default();
        refs.retain(|name, reference| {
            let Some(id) = reference["snapshot-id"].as_i64().filter(|id| self.listed(*id).is_some()) else {
                // One such ref makes the whole table fail to load.
                return false;
            };
            let is_tag = reference["type"] == "tag";
            match tags.get(name.as_str()) {
                Some(wanted) => is_tag && *wanted == id,
                // Paimon marks its refs as never expiring.
                None => !(is_tag && reference["max-ref-age-ms"] == i64::MAX),
            }
        });
        for (name, id) in tags {
            refs.entry(*name).or_insert_with(|| json!({"snapshot-id": id, "type": "tag", "max-ref-age-ms": i64::MAX}));
        }
        if self.refs.is_some() || !refs.is_empty() {
            self.refs = Some(refs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Value {
        let listed = |id: i64| {
            json!({"snapshot-id": id, "timestamp-ms": id, "summary": {"operation": "append"},
                   "manifest-list": format!("/t/metadata/snap-{id}.avro"), "key-id": "k"})
        };
        json!({
            "format-version": 2, "table-uuid": "u", "location": "/t", "last-sequence-number": 2,
            "last-updated-ms": 5, "last-column-id": 1, "schemas": [], "current-schema-id": 0,
            "snapshots": [listed(1), listed(2)], "current-snapshot-id": 2,
            "snapshot-log": [{"snapshot-id": 1}, {"snapshot-id": 2}],
            "properties": {"owner": "x"}, "later": [0.1, null, u64::MAX],
            "refs": {
                "main": {"snapshot-id": 2, "type": "branch"},
                "audit": {"snapshot-id": 1, "type": "tag"},
                "old": {"snapshot-id": 2, "type": "tag", "max-ref-age-ms": i64::MAX},
                "dangling": {"snapshot-id": 9, "type": "branch"},
            },
        })
    }

    fn parse(json: &Value) -> Result<Metadata> {
        Metadata::parse(json.to_string().as_bytes())
    }

    #[test]
    fn unknown_fields_survive() {
        let written = parse(&sample()).unwrap().to_bytes().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), sample());
    }

    #[test]
    fn only_the_refs_of_paimon_tags_and_dangling_refs_are_replaced() {
        let mut metadata = parse(&sample()).unwrap();
        metadata.set_tags(&[("new", 2)].into());
        assert_eq!(metadata.refs.unwrap().keys().collect::<Vec<_>>(), ["main", "audit", "new"]);
    }

    #[test]
    fn nothing_names_a_dropped_snapshot() {
        let mut metadata = parse(&sample()).unwrap();
        metadata.set_head(1);
        metadata.retain_snapshots(|listed| listed.snapshot_id == 1);
        assert_eq!(metadata.rest["snapshot-log"], json!([{"snapshot-id": 1}]));
        assert_eq!(metadata.tags(), [("audit", 1)].into());
        assert_eq!(metadata.refs.unwrap()["main"]["snapshot-id"], 1);
    }

    #[test]
    fn metadata_that_readers_could_not_use_is_an_error() {
        for (key, value) in [("format-version", json!(4)), ("current-snapshot-id", json!(7)), ("refs", json!([]))] {
            let mut damaged = sample();
            damaged[key] = value;
            assert!(parse(&damaged).is_err(), "{key}");
        }
    }
}
