//! Starts tasks that belong to the running call, so that their log lines name its table and request.

#![allow(clippy::disallowed_methods)]

use std::task::Poll;

use tokio::task::{JoinHandle, JoinSet};
use tracing::{Instrument, Span};

use crate::byte_progress::ByteProgress;

fn carried<F: Future>(work: F) -> impl Future<Output = F::Output> {
    ByteProgress::current().scope(crate::planning::carried(work)).in_current_span()
}

pub(crate) fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(carried(crate::pins::carried(work)))
}

pub(crate) fn spawn_in<T: Send + 'static>(set: &mut JoinSet<T>, work: impl Future<Output = T> + Send + 'static) {
    set.spawn(carried(work));
}

/// Decodes this many bytes of metadata. For a few, a thread of their own would cost more than the work.
pub(crate) fn spawn_decoding<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    const FEW: usize = 32 << 10;
    if bytes <= FEW { spawn(async { work() }) } else { spawn_blocking(work) }
}

pub(crate) fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let span = Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
}

/// Lets other tasks run, between one `step` of a long computation and the next.
///
/// After Tokio's own yield no other core can take the task over, so it would never run beside the tasks that it feeds.
/// That one is still needed now and then, since it lets the thread attend to its sockets and timers.
pub(crate) async fn give_way(step: usize) {
    const STEPS_WITHOUT_IO: usize = 8;
    if step.is_multiple_of(STEPS_WITHOUT_IO) {
        return tokio::task::yield_now().await;
    }
    let mut has_waited = false;
    std::future::poll_fn(|context| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
