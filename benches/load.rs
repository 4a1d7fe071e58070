//! Many clients against one `lakeside serve`. Fails on any error but a declared conflict, or if memory keeps growing.
//!
//! `cargo bench --bench load -- --clients 64 --tables 100 --seconds 300`. `LAKESIDE` names another binary.

#![allow(clippy::disallowed_methods)]

use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use arrow_flight::{FlightClient, FlightDescriptor};
use clap::Parser;
use futures::{TryStreamExt, future::try_join_all};
use lakeside::api::{CallRequest, lakeside_client::LakesideClient};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio::sync::RwLock;
use tonic::{Code, Status, transport::Channel};

type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// A table is put back as Java wrote it after this many calls, so that there is always something to delete.
const CALLS_PER_COPY: usize = 40;
/// The last third of the run may use this much more memory than the middle third.
const ALLOWED_GROWTH: f64 = 1.2;

#[derive(Parser)]
struct Settings {
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u64).range(1..))]
    clients: u64,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    tables: u64,
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(3..))]
    seconds: u64,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Table {
    name: String,
    directory: PathBuf,
    calls: AtomicUsize,
    /// Calls share it. Putting the table back takes it alone.
    in_use: RwLock<()>,
}

impl Table {
    fn put_back(&self) -> io::Result<()> {
        if self.directory.exists() {
            fs::remove_dir_all(&self.directory)?;
        }
        copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/warehouse/default.db/orders"), &self.directory)
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()))))
}

struct Sidecar(Child);

impl Sidecar {
    fn start(warehouse: &Path) -> Result<(Self, String)> {
        let mut command = Command::new(std::env::var_os("LAKESIDE").unwrap_or(env!("CARGO_BIN_EXE_lakeside").into()));
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--warehouse"])
            .arg(warehouse);
        let mut sidecar = Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let line = BufReader::new(sidecar.0.stdout.take().ok_or("no output")?).lines().next().ok_or("no address")??;
        Ok((sidecar, line.replace("listening on ", "http://")))
    }

    fn resident_mebibytes(&self) -> Result<f64> {
        let output = Command::new("ps").args(["-o", "rss=", "-p", &self.0.id().to_string()]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / 1024.0)
    }

    /// The most memory in use during each third of the run.
    async fn peaks(&self, length: Duration) -> Result<[f64; 3]> {
        let mut peaks = [0.0_f64; 3];
        for peak in &mut peaks {
            let end = Instant::now() + length / 3;
            while Instant::now() < end {
                tokio::time::sleep(Duration::from_millis(500)).await;
                *peak = peak.max(self.resident_mebibytes()?);
            }
        }
        Ok(peaks)
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn call(channel: &Channel, statement: String) -> Result<(), Status> {
    let request = CallRequest { statement, request_id: uuid::Uuid::new_v4().to_string(), ..CallRequest::default() };
    LakesideClient::new(channel.clone()).call(request).await.map(drop)
}

async fn read(channel: &Channel, descriptor: FlightDescriptor) -> Result<(), Status> {
    let mut client = FlightClient::new(channel.clone());
    for ticket in client.get_flight_info(descriptor).await?.endpoint.into_iter().filter_map(|end| end.ticket) {
        client.do_get(ticket).await?.try_for_each(async |_| Ok(())).await?;
    }
    Ok(())
}

async fn act(channel: &Channel, table: &str, choice: u32) -> (&'static str, Result<(), Status>) {
    let text = |procedure: &str, arguments: &str| format!("CALL sys.{procedure}('load.{table}'{arguments})");
    let run = async |procedure: &'static str, arguments| (procedure, call(channel, text(procedure, arguments)).await);
    let listing = |name: &str| FlightDescriptor::new_path(["load", table, name].map(str::to_owned).into());
    match choice {
        0..3 => run("expire_snapshots", ", 2, max_deletes => 2").await,
        3 => run("expire_partitions", ", '1 d', 'yyyy-MM-dd', max_expires => 1").await,
        4 => run("rollback_to_as_latest", ", 'audit'").await,
        5 => run("remove_orphan_files", "").await,
        6 => ("list snapshots", read(channel, listing("snapshots")).await),
        7 => ("list files", read(channel, listing("files")).await),
        _ => ("candidates", read(channel, FlightDescriptor::new_cmd(text("expire_snapshots", ", 1"))).await),
    }
}

type Sample = (&'static str, Duration, Option<Status>);

async fn client(url: String, tables: Arc<[Table]>, seed: u64, end: Instant) -> Result<Vec<Sample>> {
    let channel = Channel::from_shared(url)?.connect().await?;
    let (mut random, mut samples) = (StdRng::seed_from_u64(seed), Vec::new());
    while Instant::now() < end {
        let table = &tables[random.random_range(0..tables.len())];
        if table.calls.fetch_add(1, Ordering::Relaxed) % CALLS_PER_COPY == CALLS_PER_COPY - 1 {
            let _alone = table.in_use.write().await;
            tokio::task::block_in_place(|| table.put_back())?;
        }
        let (_shared, started) = (table.in_use.read().await, Instant::now());
        let (action, outcome) = act(&channel, &table.name, random.random_range(0..10)).await;
        samples.push((action, started.elapsed(), outcome.err()));
    }
    Ok(samples)
}

/// Prints the figures and returns the number of errors.
fn report(samples: Vec<Sample>) -> usize {
    let mut times = BTreeMap::<_, Vec<_>>::new();
    let (mut conflicts, mut errors) = (0, Vec::new());
    for (action, time, failure) in samples {
        times.entry(action).or_default().push(time);
        match failure {
            Some(status) if status.code() == Code::Aborted => conflicts += 1,
            Some(status) => errors.push(format!("{action}: {:?}: {}", status.code(), status.message())),
            None => {}
        }
    }
    println!("{:<22} {:>8} {:>10} {:>10}", "action", "calls", "median", "p99");
    for (action, mut times) in times {
        times.sort();
        println!(
            "{action:<22} {:>8} {:>10.1?} {:>10.1?}",
            times.len(),
            times[times.len() / 2],
            times[times.len() * 99 / 100]
        );
    }
    println!("{conflicts} declared conflicts, {} errors", errors.len());
    errors.iter().take(10).for_each(|error| println!("  {error}"));
    errors.len()
}

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::parse();
    let warehouse = tempfile::tempdir()?;
    let table = |number| {
        let name = format!("t{number}");
        Table {
            directory: warehouse.path().join("load.db").join(&name),
            name,
            calls: 0.into(),
            in_use: RwLock::default(),
        }
    };
    let tables: Arc<[Table]> = (0..settings.tables).map(table).collect();
    tables.iter().try_for_each(Table::put_back)?;

    let (sidecar, url) = Sidecar::start(warehouse.path())?;
    let length = Duration::from_secs(settings.seconds);
    let end = Instant::now() + length;
    let clients: Vec<_> =
        (0..settings.clients).map(|seed| tokio::spawn(client(url.clone(), tables.clone(), seed, end))).collect();
    let [first, middle, last] = sidecar.peaks(length).await?;
    let samples = try_join_all(clients).await?.into_iter().collect::<Result<Vec<_>>>()?;

    let errors = report(samples.into_iter().flatten().collect());
    println!("peak memory by third: {first:.0}, {middle:.0} and {last:.0} MiB");
    match (errors, last > middle * ALLOWED_GROWTH) {
        (0, false) => Ok(()),
        (0, true) => Err("memory kept growing".into()),
        _ => Err("calls failed".into()),
    }
}
