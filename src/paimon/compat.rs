//! Released names of what has since been renamed.

/// Every root of every branch.
pub mod survey {
    pub use crate::paimon::all_roots::{AllRoots as Survey, Branch};
}
