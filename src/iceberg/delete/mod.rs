//! Deleting rows: find them, write what replaces their files, and commit that as one snapshot.

mod apply;
mod bounds;
mod commit;
mod conflict;
mod erase;
mod filter;
mod find;
mod leftovers;
mod plan;
mod position_rows;
mod settings;
mod statement;
mod workers;

pub(crate) use apply::{copy_settings, mask_settings};
pub use filter::RowFilter;
pub use plan::{Action, Affected, Plan};
pub use settings::Settings;
pub use statement::Statement;
