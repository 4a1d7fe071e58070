//! What a filter can come to on the rows of a file or a manifest, judged without reading them.

mod condition;
mod facts;
pub(crate) mod pruner;
#[cfg(test)]
mod tests;

pub use condition::{Comparison, Condition, Outcomes};
pub use facts::{Evidence, Facts};
