//! Released names of what has since been renamed or moved.

pub use super::removal::Removal as Doom;
use crate::error::reason;
pub use crate::paimon::roots::stale_plan;

pub const STALE_PLAN: &str = reason::STALE_PLAN;
