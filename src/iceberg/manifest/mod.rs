//! Manifests and manifest lists.
//!
//! The `iceberg` crate matches partition fields by name, so it reads NULL for a name that Avro had to escape,
//! as `address.city`. Here every field is found by its id, and column bounds stay the bytes that they were.

mod avro;
mod columns;
mod content;
mod encode;
mod entries;
mod list;
mod names;
mod partition;
mod partition_text;
mod read;
mod stored;

pub use ::iceberg::spec::{DataContentType, ManifestContentType, ManifestFile, ManifestStatus};
pub use content::{ByField, ContentFile, Entry, Metrics, of_field};
pub use encode::encode_manifest;
pub(crate) use encode::{INHERITED, ManifestWriter};
pub use entries::decode_manifest;
pub(crate) use entries::{decode_bounds, each_entry};
pub(crate) use list::manifest_is_counted;
pub use list::{claimed_files, decode_list, decode_whole_list, encode_list};
pub use partition::{Partition, PartitionField, Spec};
pub(crate) use read::ManifestSource;
