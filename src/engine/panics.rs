//! A call that panics ends like any other that fails: with an error, its audit line and its metrics.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use crate::{Error, Result};

/// To a table a panic is a crash, which every procedure can recover from. The engine's own locks ignore poisoning.
pub(crate) fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|outcome| {
        outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let message = format!("a fault in Lakeside stopped the call: {}", text.unwrap_or("no cause is known"));
            Err(Error::internal(message).advise("The table is as a crash would leave it"))
        })
    })
}
