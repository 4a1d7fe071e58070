//! SIGINT and SIGTERM. The first asks for a stop at a safe step; the second ends the process.

use std::sync::LazyLock;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::terminal;
use crate::{Error, Result};

/// Until this is first called, a signal ends the process as usual.
pub(crate) fn stop_requested() -> Result<CancellationToken> {
    static STOP: LazyLock<Result<CancellationToken>> = LazyLock::new(|| {
        let listen = |kind| signal(kind).map_err(|error| Error::internal(format!("cannot handle signals: {error}")));
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let stop = CancellationToken::new();
        let requested = stop.clone();
        crate::task::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                if stop.is_cancelled() {
                    terminal::note("error: stopped by a second signal; repeat any interrupted call to finish it");
                    std::process::exit(1);
                }
                stop.cancel();
            }
        });
        Ok(requested)
    });
    STOP.clone()
}
