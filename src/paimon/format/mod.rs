//! Paimon's files as values. Nothing here touches storage.

pub(crate) mod columnar;
pub(crate) mod file_names;
pub mod index_manifest;
pub mod layout;
pub mod manifest;
pub mod manifest_list;
pub mod options;
pub mod partition_text;
pub mod row;
pub mod schema;
pub mod snapshot;
pub mod time_pattern;
