//! The one collector. A procedure decides which roots go; this deletes what they reach and no living root does.
//!
//! It plans, records the outgoing roots, unpublishes them, looks at the living roots again, and deletes in waves. So
//! whatever is listed is readable at every moment, and repeating an interrupted call finishes it without a leak.

mod candidate_index;
mod candidates;
mod compat;
mod descent;
mod flaws;
mod live;
mod missing;
pub mod orphans;
mod pending;
mod plan;
mod reach;
mod reached;
mod removal;
mod replacements;
mod scan;
mod shortcut;
mod sweep;
mod undo;
mod unpublish;
mod usage;

pub use compat::{Collected, Doom, STALE_PLAN, collect, stale_plan};
pub use flaws::{Subject, flaws};
pub use missing::{check_whole, missing_files};
pub use pending::Hold;
pub(crate) use pending::{Record, check_holds_readable};
pub(crate) use plan::collect_with;
pub(crate) use removal::Removal;
pub(crate) use replacements::{Replacements, check_tags_replaced};
pub use unpublish::move_hints;
pub use usage::storage;
