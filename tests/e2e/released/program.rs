//! A program that was written against the first release. Its struct literals are full, its matches exhaustive and its
//! types spelt out, so that it stops compiling if one of them changes.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use lakeside::{
    Error, ErrorKind, Result,
    api::{CallContext, CallReply, Column, Detail, ExpireSnapshotsRequest, Procedure, Row},
    call,
    catalog::{Catalogs, Table, TableName},
    clock::Clock,
    config::{
        Access, CatalogConfig, Config, Limits, LogConfig, LogFormat, Metastore, ScheduleConfig, Secret, ServerConfig,
        TableFormat, TlsConfig, TokenConfig,
    },
    engine::{Caller, Engine, Listing},
    iceberg::{self, Change, CommitOutcome, Metadata, TableCatalog},
    invocation::{Control, Invocation, Progress},
    paimon::{
        self,
        collector::{Doom, collect, stale_plan},
        roots::Root,
        survey::Survey,
    },
    report::{FileKind, FileList, FileRow, Report, Step, Totals},
    storage::{Backend, Creation, FileInfo, Layer, Location, Storage, StoreId},
};

use crate::support::{Lake, four_days_later};

#[derive(Debug)]
struct OwnClock(i64);

impl Clock for OwnClock {
    fn now(&self) -> i64 {
        self.0
    }
}

#[derive(Debug)]
struct OwnCatalog;

#[async_trait::async_trait]
impl TableCatalog for OwnCatalog {
    async fn load(&self) -> Result<Metadata> {
        Err(Error { kind: ErrorKind::NotFound, reason: "OWN", message: String::new() })
    }

    async fn commit(&self, _: &Metadata, change: &Change) -> Result<CommitOutcome> {
        let Change { requirements: _, updates: _, at: _ } = change;
        Ok(CommitOutcome::Conflict)
    }
}

fn config(warehouse: &str) -> Config {
    let catalog = CatalogConfig {
        warehouse: warehouse.to_owned(),
        format: Some(TableFormat::Paimon),
        metastore: Metastore::Filesystem,
        uri: None::<Secret>,
        token: None::<Secret>,
        credential: None::<Secret>,
        oauth2_server_uri: None::<String>,
        scope: None::<String>,
        headers: BTreeMap::<String, Secret>::new(),
        catalog_name: None::<String>,
        user: None::<String>,
        password: None::<Secret>,
        read_only: false,
        denied_procedures: Vec::<String>::new(),
        quiet_period: None::<Duration>,
        external_locations: Vec::<String>::new(),
        trust_table_external_paths: false,
        ambient_credentials: false,
        max_concurrent_requests: Some(8_usize),
        max_requests_per_second: None::<NonZeroU32>,
        storage: BTreeMap::<String, Secret>::new(),
        read_only_storage: BTreeMap::<String, Secret>::new(),
        delete_memory_mb: None::<usize>,
    };
    let token =
        TokenConfig { token: Some(Secret("x".repeat(32))), token_file: None::<PathBuf>, access: Access::ReadWrite };
    Config {
        time_zone: Some("UTC".to_owned()),
        default_catalog: None::<String>,
        catalogs: BTreeMap::from([("lake".to_owned(), catalog)]),
        server: ServerConfig {
            listen: "127.0.0.1:0".to_owned(),
            metrics_listen: None::<String>,
            allow_unauthenticated: false,
            allow_public_metrics: false,
            tokens: BTreeMap::from([("own".to_owned(), token)]),
            tls: None::<TlsConfig>,
        },
        limits: Limits { max_concurrent_calls: 4_usize, max_message_bytes: 1_usize << 20 },
        log: LogConfig { format: LogFormat::Text, level: None::<String> },
        schedules: BTreeMap::<String, ScheduleConfig>::new(),
    }
}

fn context() -> CallContext {
    CallContext {
        catalog: "lake".to_owned(),
        time_zone: String::new(),
        flink_1_18: false,
        expected_location: String::new(),
        expected_catalog_type: String::new(),
        accept_live_writer: false,
        accept_stale_iceberg_catalog: false,
    }
}

fn clock() -> Arc<dyn Clock> {
    Arc::new(OwnClock(four_days_later(TableFormat::Paimon).0))
}

#[tokio::test]
async fn it_expires_through_the_engine() -> Result<()> {
    let lake = Lake::new();
    let engine = Arc::new(Engine::with(&config(&lake.path), clock(), &[] as &[Layer])?);
    let request = ExpireSnapshotsRequest {
        table: "default.orders".to_owned(),
        retain_max: Some(2_i32),
        retain_min: None::<i32>,
        older_than: None::<String>,
        max_deletes: None::<i32>,
        options: None::<String>,
        full_check: false,
        snapshot_ids: None::<String>,
        dry_run: false,
        request_id: String::new(),
        expected_snapshot_id: Some(12_i64),
        context: Some(context()),
    };
    let control = Control { cancel: Default::default(), progress: Default::default() };
    let preview: Report = engine.call(Procedure::from(request.clone()).preview(), control.clone()).await?;
    let Progress { stage: _, done: _, total: _ } = control.progress.borrow().clone();
    let Report { columns, rows, deleted, warnings, details, snapshot_id, files } = preview;
    let _: (Vec<Column>, Vec<String>, Vec<Detail>) = (columns, warnings, details);
    let (rows, deleted, files): (Vec<Row>, Totals, Vec<Arc<dyn FileList>>) = (rows, deleted, files);
    assert_eq!((&rows, snapshot_id), (&vec![Row { cells: vec!["10".to_owned().into()] }], Some(12_i64)));

    let caller = Caller { name: "own".to_owned(), access: Access::ReadWrite, address: None, operation_id: None };
    let reply: CallReply = engine.call_detached(caller, Procedure::ExpireSnapshots(request)).await?.reply(false);
    assert_eq!((reply.rows, reply.deleted_files, reply.deleted_bytes), (rows, deleted.files(), deleted.bytes()));
    let FileRow { path, kind: _, size_bytes: _, reason: _ } = files.iter().find_map(|list| list.row(0)).unwrap();
    assert!(!Path::new(&path).exists());

    let unknown = engine.call(call::parse("CALL sys.purge_files('default.absent')")?, Control::default()).await;
    let Error { kind, reason, message: _ } = unknown.err().unwrap();
    assert_eq!((kind, reason), (ErrorKind::NotFound, "TABLE_NOT_FOUND"));
    Ok(())
}

#[tokio::test]
async fn it_collects_a_tag_through_the_table() -> Result<()> {
    let lake = Lake::new();
    let catalogs = Catalogs::new(&config(&lake.path), &[])?;
    let table: paimon::Table = match catalogs.get("lake")?.table(&TableName::new("default", "orders")?).await? {
        Table::Paimon(table) => table,
        Table::Iceberg(iceberg::Table { name, .. }) => panic!("{name} is a Paimon table"),
    };
    let survey: Survey = Survey::take(&table).await?;
    let tag: Root = survey.roots().find(|root| root.name == "audit").unwrap().clone();
    let call = Invocation {
        dry_run: false,
        expected_snapshot_id: None::<i64>,
        context: context(),
        zone: jiff::tz::TimeZone::UTC,
        clock: clock(),
        control: Control::default(),
    };
    let doom = Doom {
        dying: vec![tag.clone()],
        fate: "deleted",
        born: Vec::<Root>::new(),
        attachments: Vec::<(FileInfo, FileKind)>::new(),
        anchor: None::<Root>,
        consumer_floor: None::<i64>,
        routine: false,
    };
    collect(&table, doom, &call).await?;
    assert_eq!(table.storage.head(&tag.location).await?, None::<FileInfo>);
    assert_eq!(stale_plan(String::new()).kind, ErrorKind::Aborted);
    Ok(())
}

#[tokio::test]
async fn it_stores_a_file_and_implements_a_catalog() -> Result<()> {
    let lake = Lake::new();
    let (storage, file) =
        (Storage::new(&CatalogConfig::default(), &[])?, Location::parse(&lake.path)?.join("own/file")?);
    assert_eq!(storage.create(&file, "one").await?, Creation::Created);
    assert_eq!(storage.create(&file, "other").await?, Creation::Taken);
    let FileInfo { location, size, modified: _, e_tag: _ } = storage.head(&file).await?.unwrap();
    assert_eq!((location.is_local(), size), (true, 3_u64));
    assert_eq!(file.store(), &StoreId { backend: Backend::Local, authority: String::new() });
    assert_eq!((&OwnCatalog as &dyn TableCatalog).load().await.unwrap_err().reason, "OWN");
    Ok(())
}

/// The compiler is the test: a new variant leaves one of these patterns refutable.
#[expect(dead_code)]
fn every_variant(all: (ErrorKind, Metastore, TableFormat, Backend, Creation, Step, Listing, CommitOutcome)) {
    use ErrorKind::*;
    let (InvalidArgument | NotFound | AlreadyExists | FailedPrecondition | Aborted | DataLoss | Unavailable
    | PermissionDenied | Unauthenticated | ResourceExhausted | Cancelled | Unknown | Internal) = all.0;
    let (Metastore::Filesystem | Metastore::Hive | Metastore::Jdbc | Metastore::Rest) = all.1;
    let (TableFormat::Paimon | TableFormat::Iceberg) = all.2;
    let (Backend::Local | Backend::S3 | Backend::Gcs | Backend::Azure) = all.3;
    let (Creation::Created | Creation::Taken) = all.4;
    let (Step::Tags | Step::Partitions | Step::Consumers | Step::Snapshots | Step::Changelogs | Step::Orphans) = all.5;
    let (Listing::Tables { catalog: _, database: _ }
    | Listing::Table { catalog: _, table: _, name: _ }
    | Listing::Schedule { catalog: _ }) = all.6;
    let (CommitOutcome::Landed(_) | CommitOutcome::Conflict | CommitOutcome::Unknown(_)) = all.7;
}
