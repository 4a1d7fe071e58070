//! One table in memory: direct access to its files, and sidecars that reach it through a scripted store.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use lakeside::{
    Result, call,
    clock::{DAY_MILLIS, FixedClock},
    config::CatalogConfig,
    invocation::Invocation,
    paimon,
    report::Report,
    storage::{Layer, Location, Storage},
};
use object_store::{ObjectStore, ObjectStoreExt, memory::InMemory, path::Path};

use super::store::{Script, Scripted};

const TABLE: &str = "simulated/db.db/t";

#[derive(Debug, Clone, Default)]
pub struct Lake {
    pub store: Arc<InMemory>,
    /// Root files that the writer's own expiry is taking apart, so that they need not be whole.
    pub doomed_by_writer: Arc<Mutex<BTreeSet<String>>>,
}

fn key(path: &str) -> Path {
    Path::parse(format!("{TABLE}/{path}")).unwrap()
}

pub fn relative(key: &Path) -> &str {
    &key.as_ref()[TABLE.len() + 1..]
}

/// The store in memory never has to wait.
fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

impl Lake {
    pub fn of_fixture(name: &str) -> Self {
        let table =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/warehouse/default.db").join(name);
        let (lake, mut paths) = (Self::default(), vec![table.clone()]);
        while let Some(path) = paths.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => {
                    lake.write(path.strip_prefix(&table).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap())
                }
            }
        }
        lake
    }

    pub fn copy(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), ..Self::default() }
    }

    pub fn read(&self, path: &str) -> Option<Bytes> {
        Some(now(now(self.store.get(&key(path))).ok()?.bytes()).unwrap())
    }

    pub fn write(&self, path: &str, bytes: impl Into<Bytes>) {
        now(self.store.put(&key(path), bytes.into().into())).unwrap();
    }

    pub fn remove(&self, path: &str) {
        now(self.store.delete(&key(path))).unwrap();
    }

    /// Every file below a directory, which is empty for the whole table.
    pub fn files_in(&self, directory: &str) -> BTreeSet<String> {
        let listed: Vec<_> = now(self.store.list(Some(&key(directory))).try_collect()).unwrap();
        listed.iter().map(|file| relative(&file.location).to_owned()).collect()
    }

    /// Every file but our own records.
    pub fn files(&self) -> BTreeSet<String> {
        self.files_in("").into_iter().filter(|path| !path.starts_with("_lakeside/")).collect()
    }

    pub fn sidecar(&self, script: Script) -> Sidecar {
        Sidecar(Scripted { lake: self.clone(), script: Arc::new(Mutex::new(script)) })
    }

    /// Runs a procedure undisturbed.
    pub async fn call(&self, procedure: &str, arguments: &str) -> Result<Report> {
        self.sidecar(Script::default()).call(procedure, arguments).await
    }
}

#[derive(Clone)]
pub struct Sidecar(pub Scripted);

impl Sidecar {
    /// `arguments` are named ones, after the table's. The clock is two days ahead, so that every file is old.
    pub async fn call(&self, procedure: &str, arguments: &str) -> Result<Report> {
        let separator = if arguments.is_empty() { "" } else { ", " };
        let procedure = call::parse(&format!("CALL sys.{procedure}(table => 'db.t'{separator}{arguments})"))?;
        let store = self.0.clone();
        let layer: Layer = Arc::new(move |_| Arc::new(store.clone()));
        let storage = Storage::new(&CatalogConfig::default(), &[layer])?;
        let location = Location::parse(&format!("/{TABLE}"))?;
        let table = paimon::Table::open(&storage, &Arc::default(), "db.t".to_owned(), location, None).await?.unwrap();
        let clock = FixedClock(jiff::Timestamp::now().as_millisecond() + 2 * DAY_MILLIS);
        let call = Invocation { dry_run: procedure.envelope().dry_run, ..Invocation::new(Arc::new(clock)) };
        paimon::run(table, &procedure, &call).await
    }
}

/// The table-relative paths of a report's files.
pub fn paths(report: &Report) -> BTreeSet<String> {
    let rows = report.files.iter().flat_map(|list| (0..list.count()).map(|index| list.row(index).unwrap()));
    rows.map(|row| row.path[TABLE.len() + 2..].to_owned()).collect()
}
