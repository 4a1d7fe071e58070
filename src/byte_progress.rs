//! A stage's progress in bytes. `Progress` and `Operation` are released and have no field for it, so it goes from the
//! call's tasks into the text of the stage.

use std::sync::{Arc, Mutex, PoisonError};

use indicatif::HumanBytes;

use crate::invocation::Progress;

tokio::task_local! {
    static CURRENT: ByteProgress;
}

#[derive(Clone, Default)]
pub(crate) struct ByteProgress(Arc<Mutex<Progress>>);

impl ByteProgress {
    /// That of the running call. Outside a call, nobody looks at it.
    pub(crate) fn current() -> Self {
        CURRENT.try_with(Clone::clone).unwrap_or_default()
    }

    /// Makes it the current one for `work`.
    pub(crate) fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(crate) fn begin(&self, stage: &'static str, total: u64) {
        self.with(|progress| *progress = Progress { stage, done: 0, total });
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.with(|progress| progress.done = progress.done.saturating_add(bytes));
    }

    /// The stage, with its bytes if it has counted any.
    pub(crate) fn describe(&self, now: &str) -> String {
        match self.with(|progress| progress.clone()) {
            Progress { stage, done: done @ 1.., total } if stage == now => {
                format!("{stage} ({} of {})", HumanBytes(done), HumanBytes(total))
            }
            _ => now.to_owned(),
        }
    }

    fn with<T>(&self, look: impl FnOnce(&mut Progress) -> T) -> T {
        look(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
