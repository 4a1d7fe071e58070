//! A REST commit cannot require that no new ref appears, and the server drops one whose snapshot it removes.
//!
//! The metadata log shows afterwards whether that happened.

use crate::{
    Error, Result,
    error::reason,
    iceberg::{Metadata, Table, retention::Expiry},
    storage::Location,
};

/// The error to report if a version between `base`, on which the expiry was decided, and its commit had such a ref.
pub(crate) async fn dropped(now: &Table, base: &str, expiry: &Expiry) -> Result<Option<Error>> {
    let log = now.metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
    let later: Vec<&String> =
        log.skip_while(|file| file.rsplit('/').next() != base.rsplit('/').next()).skip(1).collect();
    for file in later {
        let Some(bytes) = now.storage.read(&Location::parse(file)?).await? else { continue };
        let version = Metadata::parse(file.clone(), &bytes)?;
        if expiry.snapshots.iter().all(|id| version.snapshot_by_id(*id).is_none()) {
            break;
        }
        let mut refs = version.refs.iter().filter(|(name, _)| !now.metadata.refs.contains_key(*name));
        if let Some((name, to)) =
            refs.find(|(name, to)| !expiry.refs.contains(name) && expiry.snapshots.contains(&to.snapshot_id))
        {
            let message = format!(
                "{name:?} was made on snapshot {} while that expired, and the catalog dropped both. No file was deleted",
                to.snapshot_id
            );
            return Ok(Some(Error::precondition(reason::REF_DROPPED, message).advise(format!(
                "{file} still holds them; remove_orphan_files frees the files once you no longer need that"
            ))));
        }
    }
    Ok(None)
}
