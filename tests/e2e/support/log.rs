//! The log of the engines inside this process. All tests share it, so each gives its catalog a name of its own.

use std::{
    io::Write,
    sync::{Mutex, Once},
};

use lakeside::{config::Config, engine::AUDIT};
use serde_json::Value;

/// The target for a test's own lines.
pub const PROBE: &str = "probe";

static LINES: Mutex<Vec<Value>> = Mutex::new(Vec::new());

struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let parsed = serde_json::from_slice(line)?;
        LINES.lock().unwrap().push(parsed);
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Starts to keep the log, and renames the one catalog of `config`.
pub fn capture(mut config: Config, catalog: &str) -> Config {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let filter = format!("lakeside=error,{AUDIT}=info,{PROBE}=info");
        tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).with_writer(|| Lines).init();
    });
    config.catalogs = config.catalogs.into_values().map(|settings| (catalog.to_owned(), settings)).collect();
    config
}

/// Removes and returns the lines that are `wanted`.
pub fn take(wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    LINES.lock().unwrap().extract_if(.., |line| wanted(line)).collect()
}

/// The audit lines of a catalog since the last look.
pub fn audited(catalog: &str) -> Vec<Value> {
    take(|line| line["target"] == AUDIT && line["catalog"] == catalog)
}
