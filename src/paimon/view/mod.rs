//! The Iceberg metadata that a Paimon table publishes, kept true by every call.
//!
//! A procedure calls [`prepare`] before its first write. That works out the new metadata in memory, refuses what
//! cannot be published, and is all that a dry run does. After its write it calls [`Prepared::publish`]. The collector
//! calls [`withdraw`] before it removes a root or a file.

mod apply;
mod builder;
mod change;
mod cleanup;
mod convert;
mod head;
mod literal;
mod manifest;
mod manifest_list;
mod metadata;
mod open;
mod plan;
mod pointer;
mod publish;
mod records;
mod rest_copy;
mod schema;
mod settings;
mod source;
mod spelling;
mod state;
mod visibility;

pub use change::Change;
use open::View;
pub use publish::{Prepared, prepare, update, withdraw};
pub use records::allow_any_avro_field_name;
pub use visibility::{Visibility, tag_visibility};
