//! Counts files as they are deleted. A call that stops part-way has no report, and its audit line needs the counts.

use std::cell::RefCell;

use super::{FileKind, Totals};

tokio::task_local! {
    static SO_FAR: RefCell<Totals>;
}

/// Tells the running call of files that storage has confirmed as deleted, each by its kind and size. It must come from
/// the call's own task.
pub(crate) fn count(files: impl IntoIterator<Item = (FileKind, u64)>) {
    add(&files.into_iter().collect());
}

fn add(files: &Totals) {
    // Whoever uses a procedure without the engine keeps no count.
    let _ = SO_FAR.try_with(|total| total.borrow_mut().merge(files));
}

/// The output of `work`, and the files that it deleted. They also count for any work that this is part of,
/// unless `work` panics.
pub(crate) async fn counting<T>(work: impl Future<Output = T>) -> (T, Totals) {
    let counted = async { (work.await, SO_FAR.try_with(RefCell::take).unwrap_or_default()) };
    let (output, files) = SO_FAR.scope(RefCell::default(), Box::pin(counted)).await;
    add(&files);
    (output, files)
}
