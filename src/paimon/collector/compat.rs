//! Released names of what has since been renamed or moved.

pub use super::removal::Removal as Doom;
use super::{Removal, Replacements, collect_with};
pub use crate::paimon::roots::stale_plan;
use crate::{
    Result,
    error::reason,
    invocation::Invocation,
    paimon::{Table, roots::Root},
    report::Report,
};

pub const STALE_PLAN: &str = reason::STALE_PLAN;

/// What a collection did, or would do.
#[derive(Default)]
pub struct Collected {
    pub report: Report,
    /// The outgoing roots that this call removed.
    pub removed: Vec<Root>,
}

/// Plans a collection and, unless this is a dry run, carries it out. It also finishes those that were interrupted.
pub async fn collect(table: &Table, removal: Removal, call: &Invocation) -> Result<Collected> {
    let collection = collect_with(table, removal, Replacements::Unchecked, call).await?;
    Ok(Collected { report: collection.result.report, removed: collection.removed })
}
