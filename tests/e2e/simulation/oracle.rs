//! What each root needs, by file name, worked out with `apache-avro` and none of the product's code.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock, Mutex},
};

use apache_avro::Reader;
use object_store::path::Path;
use serde_json::Value;

use super::lake::{Lake, relative};

type Names = Arc<BTreeSet<String>>;

/// Metadata files never change and have unique names, so what was read from them holds for every copy of a table.
static RECORDS: LazyLock<Mutex<HashMap<String, Arc<Vec<Value>>>>> = LazyLock::new(Mutex::default);
static NEEDS: LazyLock<Mutex<HashMap<(String, bytes::Bytes), Names>>> = LazyLock::new(Mutex::default);

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// `snapshot`, `changelog` or `tag`, if the path is a root's.
fn root_kind(path: &str) -> Option<&str> {
    let (directory, kind) = (name(path.rsplit_once('/')?.0), name(path).split_once('-')?.0);
    (directory == kind && ["snapshot", "changelog", "tag"].contains(&kind)).then_some(kind)
}

pub fn id(path: &str) -> i64 {
    path.rsplit('-').next().unwrap().parse().unwrap()
}

/// Spares the oracle from decoding what the test's own writer has just encoded.
pub fn remember(name: &str, records: Vec<Value>) {
    RECORDS.lock().unwrap().insert(name.to_owned(), Arc::new(records));
}

impl Lake {
    pub fn records(&self, name: &str) -> Option<Arc<Vec<Value>>> {
        self.records_in("manifest", name)
    }

    pub fn records_in(&self, directory: &str, name: &str) -> Option<Arc<Vec<Value>>> {
        if let Some(known) = RECORDS.lock().unwrap().get(name) {
            return Some(known.clone());
        }
        let bytes = self.read(&format!("{directory}/{name}"))?;
        let records = Arc::new(
            Reader::new(&bytes[..]).unwrap().map(|record| record.unwrap().try_into().unwrap()).collect::<Vec<_>>(),
        );
        RECORDS.lock().unwrap().insert(name.to_owned(), records.clone());
        Some(records)
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.read(path).unwrap()).unwrap()
    }

    /// The entries of some lists' manifests. The lists and manifests are added to `needs`, there or not.
    fn entries(&self, lists: &[&Value], needs: &mut BTreeSet<String>) -> Vec<Value> {
        let mut read = |name: &Value| {
            needs.insert(name.as_str().unwrap().to_owned());
            self.records(name.as_str().unwrap()).unwrap_or_default().to_vec()
        };
        let manifests: Vec<Value> = lists.iter().filter(|list| !list.is_null()).flat_map(|list| read(list)).collect();
        manifests.iter().flat_map(|manifest| read(&manifest["_FILE_NAME"])).collect()
    }

    /// The live files of a snapshot or tag with their levels, as a reader sees them.
    pub fn live(&self, root: &Value, needs: &mut BTreeSet<String>) -> BTreeSet<(String, i64)> {
        let entries = self.entries(&[&root["baseManifestList"], &root["deltaManifestList"]], needs);
        let of_kind = |kind: i64| -> BTreeSet<_> {
            let files = entries.iter().filter(|entry| entry["_KIND"] == kind).map(|entry| &entry["_FILE"]);
            files
                .map(|file| (file["_FILE_NAME"].as_str().unwrap().to_owned(), file["_LEVEL"].as_i64().unwrap()))
                .collect()
        };
        &of_kind(0) - &of_kind(1)
    }

    /// It knows changelogs that have files of their own, which is what these tests have.
    pub fn needs(&self, path: &str) -> Names {
        let kind = root_kind(path).unwrap();
        let key = (kind.to_owned(), self.read(path).unwrap());
        if let Some(known) = NEEDS.lock().unwrap().get(&key) {
            return known.clone();
        }
        let (root, mut needs, mut files) = (self.json(path), BTreeSet::new(), Vec::new());
        if kind != "changelog" {
            files.extend(self.live(&root, &mut needs).into_iter().map(|(name, _)| Value::from(name)));
            let indexes = root["indexManifest"].as_str().and_then(|name| self.records(name)).unwrap_or_default();
            files.extend(indexes.iter().map(|entry| entry["_FILE_NAME"].clone()));
            files.extend([root["indexManifest"].clone(), root["statistics"].clone()]);
        }
        if kind != "tag" {
            files.extend(
                self.entries(&[&root["changelogManifestList"]], &mut needs)
                    .iter()
                    .map(|entry| entry["_FILE"]["_FILE_NAME"].clone()),
            );
        }
        needs.extend(files.iter().filter_map(|name| name.as_str().map(str::to_owned)));
        NEEDS.lock().unwrap().entry(key).or_insert(Arc::new(needs)).clone()
    }

    pub fn roots(&self) -> Vec<String> {
        let directories = ["snapshot", "changelog", "tag", "branch"];
        directories
            .iter()
            .flat_map(|directory| self.files_in(directory))
            .filter(|path| root_kind(path).is_some())
            .collect()
    }

    fn hint(&self, path: &str) -> Option<i64> {
        std::str::from_utf8(&self.read(path)?).unwrap().parse().ok()
    }

    /// The main branch's first and last snapshot, found as Java finds them.
    pub fn ends(&self) -> (i64, i64) {
        let ids: BTreeSet<i64> =
            self.files_in("snapshot").iter().filter(|path| root_kind(path).is_some()).map(|path| id(path)).collect();
        let earliest = self.hint("snapshot/EARLIEST").filter(|id| ids.contains(id));
        let latest = self.hint("snapshot/LATEST").filter(|id| !ids.contains(&(id + 1)));
        (earliest.unwrap_or(*ids.first().unwrap()), latest.unwrap_or(*ids.last().unwrap()))
    }

    pub fn head(&self) -> Value {
        self.json(&format!("snapshot/snapshot-{}", self.ends().1))
    }

    /// The roots that somebody can read now.
    fn readable(&self) -> Vec<String> {
        let (earliest, expiring) = (self.ends().0, self.expiring_by_writer.lock().unwrap().clone());
        let is_hidden = |path: &str| path.starts_with("snapshot/") && id(path) < earliest;
        self.roots().into_iter().filter(|path| !is_hidden(path) && !expiring.contains(path)).collect()
    }

    pub fn assert_unneeded(&self, key: &Path) {
        let path = relative(key);
        if root_kind(path).is_none() && !path.starts_with("_lakeside/") {
            let holder = self.readable().into_iter().find(|root| self.needs(root).contains(name(path)));
            assert_eq!(holder, None, "{path} is being deleted");
        }
    }

    /// Every readable root has all its files, and the hints lead to a head that exists.
    pub fn assert_whole(&self, context: &str) {
        let files = self.files();
        let names: BTreeSet<&str> = files.iter().map(|path| name(path)).collect();
        for root in self.readable() {
            let missing = self.needs(&root).iter().find(|needed| !names.contains(needed.as_str())).cloned();
            assert_eq!(missing, None, "{context}: {root} is not whole");
        }
        assert!(files.contains(&format!("snapshot/snapshot-{}", self.ends().1)), "{context}: the head is missing");
    }

    /// Files that no root needs.
    pub fn leaks(&self) -> BTreeSet<String> {
        let needs: Vec<Names> = self.roots().iter().map(|root| self.needs(root)).collect();
        let is_plain = |path: &str| {
            root_kind(path).is_none() && !["EST", "schema-", "consumer-"].iter().any(|part| name(path).contains(part))
        };
        self.files()
            .into_iter()
            .filter(|path| is_plain(path) && !needs.iter().any(|names| names.contains(name(path))))
            .collect()
    }
}

#[test]
fn the_oracle_agrees_with_java() {
    for fixture in ["orders", "accounts", "branched", "legacy"] {
        let lake = Lake::of_fixture(fixture);
        let java =
            std::fs::read(format!("{}/tests/fixtures/reach/{fixture}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let java: BTreeMap<String, Vec<String>> = serde_json::from_slice(&java).unwrap();
        assert_eq!(java.len(), lake.roots().len());
        for (root, paths) in java {
            assert_eq!(
                *lake.needs(&root),
                paths.iter().map(|path| name(path).to_owned()).collect(),
                "{fixture} {root}"
            );
        }
    }
}
