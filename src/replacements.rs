//! What both formats mean by a lost replacement, and how they refuse to expire what it replaced.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Error, ErrorKind, Result,
    error::reason,
    invocation::Control,
    report::sample,
    storage::{Location, Storage},
};

/// The key in the `options` of `expire_snapshots` that turns the check off.
pub(crate) const CHECK_REPLACEMENTS: &str = "lakeside.check-replacements";

/// How to expire snapshots without the check.
pub(crate) fn regardless() -> String {
    format!("To expire regardless, call expire_snapshots with options => '{CHECK_REPLACEMENTS}=false'")
}

/// Whether a file is missing or cut short, given its size in the store and in the metadata.
pub(crate) fn is_lost(found: Option<u64>, recorded: Option<u64>) -> bool {
    found.is_none() || found < recorded
}

/// Asks the store for each file, which comes with its recorded size.
pub(crate) async fn lost_among(
    storage: &Storage,
    files: Vec<(Location, Option<u64>)>,
    control: &Control,
) -> Result<Vec<Location>> {
    let Some(at_once) = files.first().map(|(file, _)| storage.concurrency(file)) else { return Ok(Vec::new()) };
    control.begin("checking replacements", files.len());
    let ask = |(file, size): (Location, Option<u64>)| async move {
        control.checkpoint()?;
        let found = storage.head(&file).await.map_err(cannot_check)?;
        control.advance(1);
        Ok::<_, Error>(is_lost(found.map(|found| found.size), size).then_some(file))
    };
    let answers: Vec<_> = stream::iter(files).map(ask).buffer_unordered(at_once).boxed().try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

/// Says how to get past a failure of the check that a retry will not cure.
pub(crate) fn cannot_check(error: Error) -> Error {
    match error.kind {
        ErrorKind::Cancelled | ErrorKind::Unavailable => error,
        _ => error.at("cannot check the files that replaced those of the expiry").advise(regardless()),
    }
}

/// `way_on` tells the user how to expire all the same.
pub(crate) fn refuse_if_any(mut lost: Vec<Location>, way_on: &str) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    lost.sort();
    let message = format!(
        "live files are missing or cut short ({}), and this expiry would remove the history that they replaced",
        sample(lost)
    );
    Err(Error::new(ErrorKind::DataLoss, reason::FILE_MISSING, message)
        .advise(format!("Restore them, or roll back to what `lakeside verify` finds whole. {way_on}")))
}
