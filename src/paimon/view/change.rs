//! What a procedure tells the view.

use crate::paimon::roots::Root;

/// What a call is about to do to the table's roots.
#[derive(Debug, Clone, Copy, Default)]
pub struct Change<'a> {
    pub dying: &'a [Root],
    /// New snapshots and tags, and the target of a rollback. Each replaces what its file holds now.
    pub born: &'a [Root],
    /// Data files may go, so a view that is behind must not be left so.
    pub frees_files: bool,
}
