//! A model of what others do to a table: commits, tags, branches and Java's expiry. Each step is atomic unless it is async.

use std::{collections::BTreeSet, sync::LazyLock};

use apache_avro::{Schema, Writer, types::Value as Avro};
use rand::{Rng, rngs::StdRng, seq::IteratorRandom};
use serde_json::{Value, json};

use super::{
    lake::Lake,
    oracle::{self, id, name},
    store::pass,
};

static MANIFEST: LazyLock<Schema> = LazyLock::new(|| {
    let long = |name| json!({"name": name, "type": "long"});
    let mut file = vec![json!({"name": "_FILE_NAME", "type": "string"})];
    file.extend(
        ["_FILE_SIZE", "_ROW_COUNT", "_MAX_SEQUENCE_NUMBER", "_SCHEMA_ID", "_LEVEL", "_CREATION_TIME"].map(long),
    );
    file.push(json!({"name": "_EXTRA_FILES", "type": {"type": "array", "items": "string"}}));
    let mut fields = ["_VERSION", "_KIND", "_BUCKET", "_TOTAL_BUCKETS"].map(long).to_vec();
    fields.push(json!({"name": "_PARTITION", "type": "bytes"}));
    fields.push(json!({"name": "_FILE", "type": {"type": "record", "name": "file", "fields": file}}));
    Schema::parse(&json!({"type": "record", "name": "entry", "fields": fields})).unwrap()
});

static LIST: LazyLock<Schema> = LazyLock::new(|| {
    let long = |name| json!({"name": name, "type": "long"});
    let bounds = ["_MIN_VALUES", "_MAX_VALUES"].map(|name| json!({"name": name, "type": "bytes"}));
    let mut fields =
        ["_VERSION", "_FILE_SIZE", "_NUM_ADDED_FILES", "_NUM_DELETED_FILES", "_SCHEMA_ID"].map(long).to_vec();
    fields.push(json!({"name": "_FILE_NAME", "type": "string"}));
    fields.push(json!({"name": "_PARTITION_STATS", "type": {"type": "record", "name": "stats", "fields": bounds}}));
    Schema::parse(&json!({"type": "record", "name": "manifest", "fields": fields})).unwrap()
});

/// The partition of a table that has none.
const NO_PARTITION: [u8; 12] = [0; 12];
/// Commits are this far apart, so that a history spans days.
const COMMIT_INTERVAL: i64 = 9 * 3600 * 1000;

/// A file's name and level.
type File = (String, i64);

fn fresh(prefix: &str) -> String {
    format!("{prefix}-{}", uuid::Uuid::new_v4())
}

/// A file's name ends in its creation time.
fn entry(added: bool, (name, level): &File) -> Value {
    let file = json!({"_FILE_NAME": name, "_FILE_SIZE": 4, "_ROW_COUNT": 1, "_MAX_SEQUENCE_NUMBER": 0, "_SCHEMA_ID": 0,
        "_LEVEL": level, "_CREATION_TIME": id(name), "_EXTRA_FILES": []});
    json!({"_VERSION": 2, "_KIND": i32::from(!added), "_BUCKET": 0, "_TOTAL_BUCKETS": 1, "_PARTITION": NO_PARTITION, "_FILE": file})
}

impl Lake {
    pub fn empty(options: Value) -> Self {
        let lake = Self::new(lakeside::config::TableFormat::Paimon, "t");
        let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
        let schema = json!({"version": 3, "id": 0, "fields": fields, "partitionKeys": [], "primaryKeys": [], "options": options});
        lake.write("schema/schema-0", schema.to_string());
        lake.commit(None, "APPEND", &[], 1, false);
        lake
    }

    fn write_avro(&self, prefix: &str, schema: &Schema, records: Vec<Value>) -> (String, usize) {
        let mut writer = Writer::new(schema, Vec::new());
        for record in &records {
            writer.append(Avro::from(record.clone()).resolve(schema).unwrap()).unwrap();
        }
        let (name, bytes) = (fresh(prefix), writer.into_inner().unwrap());
        let size = bytes.len();
        self.write(&format!("manifest/{name}"), bytes);
        oracle::remember(&name, records);
        (name, size)
    }

    fn write_manifest(&self, added: bool, files: &[File]) -> Option<Value> {
        files.first()?;
        let (name, size) =
            self.write_avro("manifest", &MANIFEST, files.iter().map(|file| entry(added, file)).collect());
        let (adds, deletes) = if added { (files.len(), 0) } else { (0, files.len()) };
        Some(
            json!({"_VERSION": 2, "_FILE_NAME": name, "_FILE_SIZE": size, "_NUM_ADDED_FILES": adds, "_NUM_DELETED_FILES": deletes,
            "_SCHEMA_ID": 0, "_PARTITION_STATS": {"_MIN_VALUES": NO_PARTITION, "_MAX_VALUES": NO_PARTITION}}),
        )
    }

    /// Removes `deleted` and adds `new` files. A compaction that adds none moves the files up a level.
    fn commit(&self, parent: Option<Value>, kind: &str, deleted: &[File], new: usize, merges: bool) {
        let time = parent.as_ref().map_or(0, |parent| parent["timeMillis"].as_i64().unwrap()) + COMMIT_INTERVAL;
        let write_data = |prefix| {
            let name = format!("{}-{time}", fresh(prefix));
            self.write(&format!("bucket-0/{name}"), "rows");
            (name, 0)
        };
        let mut added: Vec<File> = (0..new).map(|_| write_data("data")).collect();
        added.extend(
            deleted.iter().filter(|_| kind == "COMPACT" && new == 0).map(|(name, level)| (name.clone(), level + 1)),
        );

        let live: Vec<File> = parent.iter().flat_map(|parent| self.live(parent, &mut BTreeSet::new())).collect();
        let inherited = |list| {
            parent.iter().flat_map(move |parent: &Value| self.records(parent[list].as_str().unwrap()).unwrap().to_vec())
        };
        let base = match merges {
            true => self.write_manifest(true, &live).into_iter().collect(),
            false => inherited("baseManifestList").chain(inherited("deltaManifestList")).collect(),
        };
        let delta = self.write_manifest(false, deleted).into_iter().chain(self.write_manifest(true, &added)).collect();
        let changelog =
            (kind == "APPEND").then(|| self.write_manifest(true, &[write_data("changes")]).into_iter().collect());
        let list = |manifests| self.write_avro("manifest-list", &LIST, manifests).0;

        let (id, change) = (
            parent.as_ref().map_or(1, |parent| parent["id"].as_i64().unwrap() + 1),
            added.len() as i64 - deleted.len() as i64,
        );
        let snapshot = json!({"version": 3, "id": id, "schemaId": 0, "baseManifestList": list(base), "deltaManifestList": list(delta),
            "changelogManifestList": changelog.map(list), "commitUser": "writer", "commitIdentifier": id, "commitKind": kind,
            "timeMillis": time, "totalRecordCount": live.len() as i64 + change, "deltaRecordCount": change});
        self.write(&format!("snapshot/snapshot-{id}"), snapshot.to_string());
        self.write("snapshot/LATEST", id.to_string());
    }

    pub fn random_commit(&self, random: &mut StdRng) {
        let head = self.head();
        let live: Vec<File> = self.live(&head, &mut BTreeSet::new()).into_iter().collect();
        let mut by_age = live.clone();
        by_age.sort_by_key(|(name, _)| id(name));
        let some = &by_age[..random.random_range(0..=live.len())];
        let merges = random.random_bool(0.2);
        match random.random_range(0..5) {
            0 => self.commit(Some(head), "OVERWRITE", &live, 1, merges),
            1 => self.commit(Some(head), "COMPACT", some, 1, merges),
            2 => self.commit(Some(head), "COMPACT", some, 0, merges),
            _ => self.commit(Some(head), "APPEND", &[], 1, merges),
        }
    }

    /// Six commits that each replace the file of the one before, and merge all manifests but the table's first. Returns
    /// the path of that one.
    pub fn merging_history(&self) -> String {
        let first = self.records(self.head()["deltaManifestList"].as_str().unwrap()).unwrap()[0].clone();
        let old = self.live(&self.head(), &mut BTreeSet::new());
        for _ in 0..6 {
            let mut parent = self.head();
            let recent: Vec<File> = (&self.live(&parent, &mut BTreeSet::new()) - &old).into_iter().collect();
            let merged = self.write_manifest(true, &recent).into_iter().collect();
            for (list, manifests) in [("baseManifestList", vec![first.clone()]), ("deltaManifestList", merged)] {
                parent[list] = self.write_avro("manifest-list", &LIST, manifests).0.into();
            }
            self.commit(Some(parent.clone()), "COMPACT", &recent, 1, false);
            for list in ["baseManifestList", "deltaManifestList"] {
                self.remove(&format!("manifest/{}", parent[list].as_str().unwrap()));
            }
        }
        format!("manifest/{}", first["_FILE_NAME"].as_str().unwrap())
    }

    /// As after a `fast_forward`, the next snapshot starts from the files of another than the latest.
    pub fn random_splice(&self, random: &mut StdRng) {
        let (head, mut parent) =
            (self.head(), self.json(&format!("snapshot/snapshot-{}", self.random_snapshot(random))));
        for field in ["id", "timeMillis"] {
            parent[field] = head[field].clone();
        }
        self.commit(Some(parent), "APPEND", &[], 1, random.random_bool(0.5));
    }

    /// Any snapshot that readers see and that the writer is not expiring.
    pub fn random_snapshot(&self, random: &mut StdRng) -> i64 {
        let (earliest, latest) = self.ends();
        let is_there =
            |path: String| self.read(&path).is_some() && !self.expiring_by_writer.lock().unwrap().contains(&path);
        (earliest..=latest).filter(|id| is_there(format!("snapshot/snapshot-{id}"))).choose(random).unwrap()
    }

    /// Makes a tag, renames one, or turns one into a branch, which keeps the same files.
    pub fn random_tag_change(&self, random: &mut StdRng) {
        let (tag, label) = (self.files_in("tag").into_iter().choose(random), random.random::<u32>());
        match (tag, random.random_range(0..4)) {
            (Some(tag), choice @ (0 | 1)) => {
                let mut json = self.json(&tag);
                if choice == 0 {
                    self.write(&format!("tag/tag-t{label}"), self.read(&tag).unwrap());
                } else {
                    json["changelogManifestList"] = Value::Null;
                    self.write(&format!("branch/branch-b{label}/snapshot/snapshot-{}", json["id"]), json.to_string());
                    self.write(
                        &format!("branch/branch-b{label}/schema/schema-0"),
                        self.read("schema/schema-0").unwrap(),
                    );
                }
                self.remove(&tag);
            }
            _ => {
                let snapshot = self.read(&format!("snapshot/snapshot-{}", self.random_snapshot(random))).unwrap();
                self.write(&format!("tag/tag-t{label}"), snapshot);
            }
        }
    }

    /// Expires in Java's order, with the snapshot files last, one request at a time.
    pub async fn expire_like_java(&self, keep: i64) {
        let end = self.ends().1 - keep + 1;
        let (mut going, living): (Vec<_>, Vec<_>) =
            self.roots().into_iter().partition(|path| path.starts_with("snapshot/") && id(path) < end);
        going.sort_by_key(|path| id(path));
        self.expiring_by_writer.lock().unwrap().extend(going.iter().cloned());
        let needed_by = |roots: &[String], path: &str| roots.iter().any(|root| self.needs(root).contains(name(path)));
        let files: Vec<String> =
            self.files().into_iter().filter(|path| needed_by(&going, path) && !needed_by(&living, path)).collect();
        for path in files.iter().chain(&going) {
            pass(2).await;
            self.remove(path);
        }
        if !going.is_empty() {
            self.write("snapshot/EARLIEST", end.to_string());
        }
    }
}
