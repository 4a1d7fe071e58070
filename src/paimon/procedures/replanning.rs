//! Planning again when another call came between.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::{Error, Result, error::reason::STALE_PLAN};

/// Starts `work` again while the table changes under its plan before anything is written.
pub(super) async fn replanning<T, F: Future<Output = Result<T>>>(work: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(7).with_jitter();
    let outcome = work.retry(backoff).when(|error| error.reason == STALE_PLAN).await;
    outcome.map_err(|error| if error.reason == STALE_PLAN { Error::conflict(error.message) } else { error })
}
