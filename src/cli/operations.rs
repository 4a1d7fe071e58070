//! `lakeside operations` and `lakeside health`: questions to a running sidecar.

use clap::{Args, Subcommand};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{
    output::Format,
    remote::{Credentials, Remote},
    terminal::print_line,
};
use crate::{
    Error, ErrorKind, Result,
    api::{Operation, OperationState},
    error::reason,
};

const COLUMNS: [&str; 12] = [
    "id",
    "request_id",
    "caller",
    "catalog",
    "table",
    "procedure",
    "dry_run",
    "started",
    "state",
    "stage",
    "done",
    "total",
];

#[derive(Args)]
pub(crate) struct SidecarArgs {
    /// The sidecar, as http://host:port or https://host:port
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50051")]
    server: String,
    #[command(flatten)]
    credentials: Credentials,
}

impl SidecarArgs {
    async fn connect(&self) -> Result<Remote> {
        Remote::connect(&self.server, &self.credentials).await
    }

    pub(crate) async fn check_health(&self) -> Result<()> {
        if self.connect().await?.is_serving().await? {
            return print_line("serving");
        }
        Err(Error::new(ErrorKind::Unavailable, reason::SHUTTING_DOWN, "the sidecar is shutting down"))
    }
}

#[derive(Subcommand)]
pub(crate) enum OperationsCommand {
    /// Show the calls that are waiting or running
    List {
        /// Also show the last hundred calls that ended
        #[arg(long)]
        all: bool,
        /// How to print the result
        #[arg(long, short, value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        sidecar: SidecarArgs,
    },
    /// Print a call's progress until it ends; exit with 1 unless it succeeds
    Watch(OneOperation),
    /// Ask a call to stop at its next safe step
    Cancel(OneOperation),
}

#[derive(Args)]
pub(crate) struct OneOperation {
    /// An operation's id, or the request id of its call
    id: String,
    #[command(flatten)]
    sidecar: SidecarArgs,
}

impl OperationsCommand {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List { all, output, sidecar } => {
                let operations = sidecar.connect().await?.operations(all).await?;
                output.table(&COLUMNS, &operations.iter().map(row).collect::<Vec<_>>())
            }
            Self::Cancel(OneOperation { id, sidecar }) => {
                print_line(&state(&sidecar.connect().await?.cancel(&id).await?))
            }
            Self::Watch(OneOperation { id, sidecar }) => {
                let mut states = sidecar.connect().await?.watch(&id).await?;
                let mut last = Operation::default();
                while let Some(now) = states.try_next().await? {
                    print_line(&format!("{}: {} {}/{}", state(&now), now.stage, now.done, now.total))?;
                    last = now;
                }
                match last.state() {
                    OperationState::Succeeded => Ok(()),
                    _ => Err(Error::new(ErrorKind::Aborted, reason::CALL_FAILED, last.error)),
                }
            }
        }
    }
}

fn state(operation: &Operation) -> String {
    operation.state().as_str_name().trim_start_matches("OPERATION_STATE_").to_ascii_lowercase()
}

fn row(operation: &Operation) -> Vec<Value> {
    let started = jiff::Timestamp::from_millisecond(operation.start_time_millis).ok().map(|time| time.to_string());
    vec![
        json!(operation.id),
        json!(operation.request_id),
        json!(operation.caller),
        json!(operation.catalog),
        json!(operation.table),
        json!(operation.procedure),
        json!(operation.dry_run),
        json!(started),
        json!(state(operation)),
        json!(operation.stage),
        json!(operation.done),
        json!(operation.total),
    ]
}
