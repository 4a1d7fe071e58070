//! The calls that are running, so that they can be listed, followed, cancelled and counted.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use futures::{StreamExt, stream, stream::BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    Error, ErrorKind, Result,
    api::{Operation, OperationState},
    byte_progress::ByteProgress,
    error::reason,
    invocation::Control,
};

const FINISHED_KEPT: usize = 100;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub struct Operations {
    entries: Mutex<VecDeque<Arc<Entry>>>,
    limit: usize,
    slots: Arc<Semaphore>,
    running: TaskTracker,
}

struct Entry {
    identity: Operation,
    control: Control,
    bytes: ByteProgress,
    outcome: OnceLock<Result<()>>,
    ended: CancellationToken,
}

impl Entry {
    fn describe(&self) -> Operation {
        let (state, error) = match self.outcome.get() {
            None if self.control.cancel.is_cancelled() => (OperationState::Cancelling, String::new()),
            None => (OperationState::Running, String::new()),
            Some(Ok(())) => (OperationState::Succeeded, String::new()),
            Some(Err(error)) if error.kind == ErrorKind::Cancelled => (OperationState::Cancelled, error.to_string()),
            Some(Err(error)) => (OperationState::Failed, error.to_string()),
        };
        let progress = self.control.progress.borrow().clone();
        let (stage, done, total) = (self.bytes.describe(progress.stage), progress.done, progress.total);
        Operation { state: state.into(), error, stage, done, total, ..self.identity.clone() }
    }

    fn is_running(&self) -> bool {
        self.outcome.get().is_none()
    }
}

/// A running call's place in the list.
pub(super) struct Registration {
    entry: Arc<Entry>,
    _slot: OwnedSemaphorePermit,
    _running: TaskTrackerToken,
}

impl Registration {
    pub(crate) fn finish(self, outcome: Result<()>) {
        self.entry.outcome.get_or_init(|| outcome);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.entry.outcome.get_or_init(|| Err(Error::internal("the call ended without a result")));
        self.entry.ended.cancel();
    }
}

pub(super) fn shutting_down() -> Error {
    Error::new(ErrorKind::Unavailable, reason::SHUTTING_DOWN, "the sidecar is shutting down; send the call again")
}

impl Operations {
    pub(super) fn new(limit: usize) -> Result<Self> {
        if !(1..=1_000_000).contains(&limit) {
            return Err(Error::invalid("limits.max_concurrent_calls must be between 1 and 1000000"));
        }
        let slots = Arc::new(Semaphore::new(limit));
        Ok(Self { entries: Mutex::default(), limit, slots, running: TaskTracker::new() })
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Room for one more call or listing, or a refusal at once.
    pub(super) fn slot(&self) -> Result<OwnedSemaphorePermit> {
        if self.is_stopping() {
            return Err(shutting_down());
        }
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!(
                "{} calls are under way, which is the limit; try again later, or raise limits.max_concurrent_calls",
                self.limit
            );
            Error::new(ErrorKind::ResourceExhausted, reason::TOO_MANY_CALLS, message)
        })
    }

    pub(super) fn register(&self, identity: Operation, control: &Control) -> Result<Registration> {
        // Holding the list keeps `stop` from missing a call that is being admitted.
        let mut entries = self.entries();
        let slot = self.slot()?;
        if entries.iter().any(|entry| entry.is_running() && entry.identity.id == identity.id) {
            let message = format!("operation {:?} is running already; choose another id", identity.id);
            return Err(Error::new(ErrorKind::AlreadyExists, reason::OPERATION_EXISTS, message));
        }
        let mut excess = entries.iter().filter(|entry| !entry.is_running()).count().saturating_sub(FINISHED_KEPT);
        entries.retain(|entry| {
            let forgotten = excess > 0 && !entry.is_running();
            excess -= usize::from(forgotten);
            !forgotten
        });
        let (control, outcome, ended) = (control.clone(), OnceLock::new(), CancellationToken::new());
        let entry = Arc::new(Entry { identity, control, bytes: ByteProgress::current(), outcome, ended });
        entries.push_back(entry.clone());
        Ok(Registration { entry, _slot: slot, _running: self.running.token() })
    }

    pub fn list(&self, include_finished: bool) -> Vec<Operation> {
        let entries = self.entries();
        entries.iter().filter(|entry| include_finished || entry.is_running()).map(|entry| entry.describe()).collect()
    }

    /// The attempts that have this id or request id, oldest first.
    fn find(&self, id: &str) -> Vec<Arc<Entry>> {
        let matches = |entry: &&Arc<Entry>| entry.identity.id == id || entry.identity.request_id == id;
        self.entries().iter().filter(|_| !id.is_empty()).filter(matches).cloned().collect()
    }

    fn current(&self, id: &str) -> Result<Arc<Entry>> {
        let attempts = self.find(id);
        attempts.iter().find(|entry| entry.is_running()).or(attempts.last()).cloned().ok_or_else(|| {
            Error::not_found(reason::OPERATION_NOT_FOUND, format!("no running or recent call has the id {id:?}"))
        })
    }

    /// Cancels the call, and any retry of it that is queued behind it.
    pub fn cancel(&self, id: &str) -> Result<Operation> {
        let current = self.current(id)?;
        self.find(id).iter().for_each(|attempt| attempt.control.cancel.cancel());
        Ok(current.describe())
    }

    /// The call's state now and after each change. The last item is its end.
    pub fn watch(&self, id: &str) -> Result<BoxStream<'static, Operation>> {
        let next = |(entry, sent): (Arc<Entry>, Option<Operation>)| async move {
            loop {
                let had_ended = !entry.is_running();
                let now = entry.describe();
                if sent.is_none() || (had_ended && sent.as_ref() != Some(&now)) {
                    return Some((now.clone(), (entry, Some(now))));
                }
                if had_ended {
                    return None;
                }
                entry.ended.run_until_cancelled(tokio::time::sleep(WATCH_INTERVAL)).await;
                let later = entry.describe();
                if sent.as_ref() != Some(&later) {
                    return Some((later.clone(), (entry, Some(later))));
                }
            }
        };
        Ok(stream::unfold((self.current(id)?, None), next).boxed())
    }

    /// Keeps `stop` waiting for work that follows a call.
    pub(super) fn hold(&self) -> TaskTrackerToken {
        self.running.token()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.running.is_closed()
    }

    /// Refuses new calls, and waits until the running ones have stopped at a safe step.
    pub async fn stop(&self) {
        {
            let entries = self.entries();
            self.running.close();
            entries.iter().for_each(|entry| entry.control.cancel.cancel());
        }
        self.running.wait().await;
    }
}
