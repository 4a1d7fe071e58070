//! What an Iceberg reader finds, worked out with `apache-avro`, `parquet` and `roaring` and none of the product's code.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock, Mutex},
};

use bytes::Bytes;
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::{Row, RowAccessor},
    schema::types::Type,
};
use roaring::RoaringTreemap;
use serde_json::Value;

use super::{
    lake::{Lake, fixtures, relative},
    oracle::name,
};

pub const HINT: &str = "metadata/version-hint.text";

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub files: BTreeSet<String>,
    /// The first column of the visible rows, sorted.
    pub ids: Vec<i32>,
}

/// By manifest list. Files never change and have unique names, so this holds for every copy of a table.
static SNAPSHOTS: LazyLock<Mutex<HashMap<String, Arc<Snapshot>>>> = LazyLock::new(Mutex::default);

fn path(value: &Value) -> String {
    relative(value.as_str().unwrap()).to_owned()
}

fn content(lake: &Lake, path: &str) -> Bytes {
    lake.read(path).unwrap_or_else(|| panic!("{path} is needed and missing"))
}

/// The first columns of the Parquet file that a manifest describes.
fn rows(lake: &Lake, file: &Value, columns: usize) -> Vec<Row> {
    let bytes = content(lake, &path(&file["file_path"]));
    assert_eq!(file["file_size_in_bytes"], bytes.len());
    let reader = SerializedFileReader::new(bytes).unwrap();
    let schema = reader.metadata().file_metadata().schema();
    let wanted = Type::group_type_builder(schema.name()).with_fields(schema.get_fields()[..columns].to_vec());
    reader.get_row_iter(Some(wanted.build().unwrap())).unwrap().map(Result::unwrap).collect()
}

fn ids(lake: &Lake, file: &Value) -> Vec<i32> {
    rows(lake, file, 1).iter().map(|row| row.get_int(0).unwrap()).collect()
}

/// The data file and position of each row that a delete file or a vector hides.
fn positions(lake: &Lake, file: &Value) -> Vec<(String, u64)> {
    let Some(offset) = file["content_offset"].as_u64() else {
        let position = |row: &Row| (relative(row.get_string(0).unwrap()).to_owned(), row.get_long(1).unwrap() as u64);
        return rows(lake, file, 2).iter().map(position).collect();
    };
    // A vector starts with its length and a magic number.
    let bitmap = content(lake, &path(&file["file_path"])).slice(offset as usize + 8..);
    let hidden = RoaringTreemap::deserialize_from(&bitmap[..]).unwrap();
    hidden.iter().map(|position| (path(&file["referenced_data_file"]), position)).collect()
}

/// It knows equality deletes on the first column of a table without partitions, which is what these tests have.
fn read_snapshot(lake: &Lake, list: &str) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let mut records = |path: &str| {
        snapshot.files.insert(path.to_owned());
        lake.records_in("metadata", name(path)).unwrap_or_else(|| panic!("{path} is needed and missing"))
    };
    let mut live = Vec::new();
    for manifest in records(list).iter() {
        for entry in records(&path(&manifest["manifest_path"])).iter().filter(|entry| entry["status"] != 2) {
            let sequence = entry["sequence_number"].as_i64().or(manifest["sequence_number"].as_i64()).unwrap();
            live.push((sequence, entry["data_file"].clone()));
        }
    }
    snapshot.files.extend(live.iter().map(|(_, file)| path(&file["file_path"])));
    let of_content = |content: i64| live.iter().filter(move |(_, file)| file["content"] == content);
    let hidden: BTreeSet<_> = of_content(1).flat_map(|(_, file)| positions(lake, file)).collect();
    let keys: Vec<_> = of_content(2).map(|(sequence, file)| (sequence, ids(lake, file))).collect();
    for (sequence, file) in of_content(0) {
        let is_visible = |(position, id): &(u64, i32)| {
            !hidden.contains(&(path(&file["file_path"]), *position))
                && !keys.iter().any(|(deleted_at, ids)| *deleted_at > sequence && ids.contains(id))
        };
        snapshot.ids.extend((0..).zip(ids(lake, file)).filter(is_visible).map(|(_, id)| id));
    }
    snapshot.ids.sort_unstable();
    snapshot
}

pub fn hinted_version(lake: &Lake) -> u32 {
    std::str::from_utf8(&content(lake, HINT)).unwrap().parse().unwrap()
}

pub fn version_file(version: u32) -> String {
    format!("metadata/v{version}.metadata.json")
}

/// Walks up from the hint, as Java does.
pub fn current_version(lake: &Lake) -> u32 {
    (hinted_version(lake)..).find(|version| lake.read(&version_file(version + 1)).is_none()).unwrap()
}

/// One version of a table.
#[derive(Debug, PartialEq)]
pub struct View {
    pub snapshots: BTreeMap<i64, Arc<Snapshot>>,
    pub refs: BTreeMap<String, i64>,
    /// The snapshots' files and statistics, the hint, and this version with those of its log.
    pub needs: BTreeSet<String>,
}

impl View {
    fn of_version(lake: &Lake, version: u32) -> Self {
        let metadata = lake.json(&version_file(version));
        let listed = |key: &str| metadata[key].as_array().into_iter().flatten();
        let read = |snapshot: &Value| {
            let list = path(&snapshot["manifest-list"]);
            let known = SNAPSHOTS.lock().unwrap().get(&list).cloned();
            let read = known.unwrap_or_else(|| Arc::new(read_snapshot(lake, &list)));
            SNAPSHOTS.lock().unwrap().insert(list, read.clone());
            (snapshot["snapshot-id"].as_i64().unwrap(), read)
        };
        let snapshots: BTreeMap<_, _> = listed("snapshots").map(read).collect();
        let refs = metadata["refs"].as_object().unwrap().iter();
        let refs = refs.map(|(name, to)| (name.clone(), to["snapshot-id"].as_i64().unwrap())).collect();
        let mut needs: BTreeSet<_> = snapshots.values().flat_map(|snapshot| snapshot.files.clone()).collect();
        needs.extend(listed("statistics").map(|file| path(&file["statistics-path"])));
        needs.extend(listed("metadata-log").map(|entry| path(&entry["metadata-file"])));
        needs.extend([version_file(version), HINT.to_owned()]);
        Self { snapshots, refs, needs }
    }

    /// The current version. Fails unless every snapshot, tag and branch reads whole.
    pub fn whole(lake: &Lake, context: &str) -> Self {
        let view = Self::of_version(lake, current_version(lake));
        assert_eq!(&view.needs - &lake.files(), [].into(), "{context}: files are missing");
        assert!(view.refs.values().all(|id| view.snapshots.contains_key(id)), "{context}: a ref dangles");
        view
    }

    pub fn ids(&self, reference: &str) -> &[i32] {
        &self.snapshots[&self.refs[reference]].ids
    }
}

/// Some readers go no further than the hint, so the version that it names counts too.
pub fn assert_unneeded(lake: &Lake, path: &str) {
    for version in BTreeSet::from([hinted_version(lake), current_version(lake)]) {
        let is_needed = View::of_version(lake, version).needs.contains(path);
        assert!(!is_needed, "{path} is being deleted, and version {version} needs it");
    }
}

#[test]
fn the_oracle_agrees_with_spark() {
    for fixture in ["copy_on_write", "position_deletes", "deletion_vectors", "upserts", "wide"] {
        let lake = Lake::of_iceberg_fixture(fixture);
        let view = View::whole(&lake, fixture);
        let ours = view
            .snapshots
            .iter()
            .map(|(id, snapshot)| (id.to_string(), serde_json::json!({"ids": snapshot.ids, "files": snapshot.files})));
        let spark = std::fs::read(fixtures().join(format!("iceberg/{fixture}.json"))).unwrap();
        assert_eq!(Value::from_iter(ours), serde_json::from_slice::<Value>(&spark).unwrap(), "{fixture}");
        assert_eq!(view.needs, lake.files(), "{fixture}");
    }
}
