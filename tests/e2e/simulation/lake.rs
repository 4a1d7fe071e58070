//! One table in memory: direct access to its files, and sidecars that reach it through a scripted store.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use lakeside::{
    ErrorKind, Result,
    api::{CallRequest, Procedure},
    config::{Config, TableFormat},
    engine::Engine,
    invocation::Control,
    report::Report,
    storage::Layer,
};
use object_store::{ObjectStore, ObjectStoreExt, memory::InMemory, path::Path};

use super::store::{Script, Scripted};
use crate::support::four_days_later;

/// Where Spark wrote the Iceberg fixtures, whose paths are absolute. Nothing on disk is touched.
const WAREHOUSE: &str = "/tmp/lakeside-fixtures";

#[derive(Debug, Clone)]
pub struct Lake {
    pub store: Arc<InMemory>,
    pub format: TableFormat,
    /// The table's name in the database `test`.
    pub table: &'static str,
    /// Root files that the writer's own expiry is taking apart, so that they need not be whole.
    pub expiring_by_writer: Arc<Mutex<BTreeSet<String>>>,
}

/// The part of a key or an absolute path that lies below the table's directory.
pub fn relative(path: &(impl AsRef<str> + ?Sized)) -> &str {
    let in_warehouse = path.as_ref().trim_start_matches('/').strip_prefix(&WAREHOUSE[1..]).unwrap();
    in_warehouse.splitn(4, '/').nth(3).unwrap()
}

pub fn fixtures() -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The store in memory never has to wait.
fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

impl Lake {
    pub fn new(format: TableFormat, table: &'static str) -> Self {
        Self { store: Arc::default(), format, table, expiring_by_writer: Arc::default() }
    }

    pub fn of_fixture(name: &'static str) -> Self {
        Self::new(TableFormat::Paimon, name).filled_from(&fixtures().join("warehouse/default.db").join(name))
    }

    pub fn of_iceberg_fixture(name: &'static str) -> Self {
        Self::new(TableFormat::Iceberg, name).filled_from(&fixtures().join("iceberg").join(name))
    }

    pub fn filled_from(self, table: &std::path::Path) -> Self {
        let mut paths = vec![table.to_owned()];
        while let Some(path) = paths.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => {
                    self.write(path.strip_prefix(table).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap())
                }
            }
        }
        self
    }

    fn key(&self, path: &str) -> Path {
        let database = if self.format == TableFormat::Paimon { "test.db" } else { "test" };
        Path::parse(format!("{WAREHOUSE}/{database}/{}/{path}", self.table)).unwrap()
    }

    pub fn copy(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), ..Self::new(self.format, self.table) }
    }

    pub fn read(&self, path: &str) -> Option<Bytes> {
        Some(now(now(self.store.get(&self.key(path))).ok()?.bytes()).unwrap())
    }

    pub fn write(&self, path: &str, bytes: impl Into<Bytes>) {
        now(self.store.put(&self.key(path), bytes.into().into())).unwrap();
    }

    pub fn remove(&self, path: &str) {
        now(self.store.delete(&self.key(path))).unwrap();
    }

    /// Every file below a directory, which is empty for the whole table.
    pub fn files_in(&self, directory: &str) -> BTreeSet<String> {
        let listed: Vec<_> = now(self.store.list(Some(&self.key(directory))).try_collect()).unwrap();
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
    /// `arguments` are named ones, after the table's.
    pub async fn call(&self, procedure: &str, arguments: &str) -> Result<Report> {
        let (table, separator) = (self.0.lake.table, if arguments.is_empty() { "" } else { ", " });
        let statement = format!("CALL sys.{procedure}(table => 'test.{table}'{separator}{arguments})");
        let request = CallRequest { statement, ..CallRequest::default() };
        let control = self.script().control.clone();
        self.engine()?.call_statement(&request, control).await.inspect_err(is_no_bug)
    }

    pub async fn send(&self, procedure: Procedure) -> Result<Report> {
        self.engine()?.call(procedure, Control::default()).await.inspect_err(is_no_bug)
    }

    /// Each call has an engine of its own, as after a restart.
    fn engine(&self) -> Result<Engine> {
        let mut config = Config { time_zone: Some("UTC".to_owned()), ..Config::from_warehouses(&[WAREHOUSE])? };
        config.catalogs.values_mut().for_each(|catalog| catalog.format = Some(self.0.lake.format));
        let store = self.0.clone();
        let layer: Layer = Arc::new(move |_| Arc::new(store.clone()));
        let clock = four_days_later(self.0.lake.format);
        Engine::with(&config, Arc::new(clock), &[layer])
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.0.script.lock().unwrap()
    }
}

fn is_no_bug(error: &lakeside::Error) {
    assert_ne!(error.kind, ErrorKind::Internal, "{error}");
}

/// The table-relative paths of a report's files.
pub fn paths(report: &Report) -> BTreeSet<String> {
    let rows = report.files.iter().flat_map(|list| (0..list.count()).map(|index| list.row(index).unwrap()));
    rows.map(|row| relative(&row.path).to_owned()).collect()
}
