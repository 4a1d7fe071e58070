use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use lakeside::config::Config;
use tempfile::TempDir;

use super::{Outcome, run};

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Every file below a directory, by its relative path.
fn contents(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(path.strip_prefix(root).unwrap().to_str().unwrap().to_owned(), fs::read(&path).unwrap());
        }
    }
    files
}

/// A copy of the fixtures' warehouse, removed when dropped.
pub struct Lake {
    folder: TempDir,
    pub path: String,
}

impl Lake {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let lake = Self { path: folder.path().join("warehouse").to_str().unwrap().to_owned(), folder };
        for (name, bytes) in contents(&fixtures().join("warehouse")) {
            lake.write(&format!("warehouse/{name}"), bytes);
        }
        lake
    }

    /// `orders` declares that it keeps two snapshots.
    pub fn keeping_two_orders() -> Self {
        let lake = Self::new();
        lake.set_options(&[("snapshot.num-retained.min", "2"), ("snapshot.num-retained.max", "2")]);
        lake
    }

    /// Of `orders`.
    pub fn set_options(&self, options: &[(&str, &str)]) {
        let file = self.table("orders").join("schema/schema-0");
        let mut schema: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        for (key, value) in options {
            schema["options"][key] = (*value).into();
        }
        fs::write(file, schema.to_string()).unwrap();
    }

    /// Writes a file below the folder that holds `warehouse/`, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let file = self.folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file.to_str().unwrap().to_owned()
    }

    /// A configuration file with the one catalog `lake`. `more` continues that catalog's section.
    pub fn config_file(&self, more: &str) -> String {
        self.write("lakeside.toml", format!("[catalogs.lake]\nwarehouse = '{}'\n{more}", self.path))
    }

    pub fn config(&self, more: &str) -> Config {
        Config::load(Path::new(&self.config_file(more))).unwrap()
    }

    /// The directory of a table of the database `default`.
    pub fn table(&self, name: &str) -> PathBuf {
        Path::new(&self.path).join("default.db").join(name)
    }

    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        contents(Path::new(&self.path))
    }

    pub fn assert_untouched(&self) {
        let (now, before) = (self.contents(), contents(&fixtures().join("warehouse")));
        let changed: BTreeSet<_> = now.keys().chain(before.keys()).filter(|n| now.get(*n) != before.get(*n)).collect();
        assert!(changed.is_empty(), "changed: {changed:#?}");
    }

    pub fn snapshot_ids(&self, table: &str) -> Vec<i64> {
        let files = contents(&self.table(table).join("snapshot"));
        let ids = files.keys().filter_map(|name| name.strip_prefix("snapshot-")?.parse().ok());
        ids.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Checks that each remaining root has every file that Java says it needs. Returns the files that none needs.
    pub fn assert_whole(&self, table: &str) -> BTreeSet<String> {
        let reach = fs::read(fixtures().join(format!("reach/{table}.json"))).unwrap();
        let reach: BTreeMap<String, Vec<String>> = serde_json::from_slice(&reach).unwrap();
        let files = contents(&self.table(table));
        let mut unneeded: BTreeSet<_> = reach.values().flatten().filter(|f| files.contains_key(*f)).cloned().collect();
        for (root, needed) in reach.iter().filter(|(root, _)| files.contains_key(*root)) {
            for file in needed {
                assert!(files.contains_key(file), "{root} has lost {file}");
                unneeded.remove(file);
            }
        }
        unneeded
    }

    /// The state that `EXPIRE` must leave.
    pub fn assert_expired(&self) {
        assert_eq!(self.snapshot_ids("orders"), [11, 12]);
        assert_eq!(self.assert_whole("orders"), BTreeSet::new());
    }

    /// `lakeside call --warehouse … --output json`
    pub fn call(&self, statement: &str, flags: &[&str]) -> Outcome {
        run(&[&["call", "--warehouse", &self.path, "--output", "json", statement], flags].concat())
    }
}
