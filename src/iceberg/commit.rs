//! What a catalog does for one table: say what it is now, and change it atomically.

use std::fmt::Debug;

use async_trait::async_trait;

use super::{Change, Metadata};
use crate::{Error, Result};

#[must_use]
#[derive(Debug)]
pub enum CommitOutcome {
    Landed(Box<Metadata>),
    /// Someone else committed first, and this change will never land. Load the table again.
    Conflict,
    /// The change may have landed, or may yet. Every file that it names must stay.
    Unknown(Error),
}

#[async_trait]
pub trait TableCatalog: Debug + Send + Sync {
    async fn load(&self) -> Result<Metadata>;

    /// Refuses a table that this catalog must not commit to. Procedures ask before any work.
    async fn check_writable(&self, _current: &Metadata) -> Result<()> {
        Ok(())
    }

    /// Points every reader at the version that was last loaded, if its commit was interrupted before it could.
    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    /// Publishes a change that was planned on `base`. An error means that it has not landed and never will.
    async fn commit(&self, base: &Metadata, change: &Change) -> Result<CommitOutcome>;
}
