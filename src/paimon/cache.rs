//! What one call remembers of a table's metadata files.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::format::{manifest_list::ManifestMeta, snapshot::Snapshot};
use crate::storage::Location;

#[derive(Debug, Default)]
pub struct ManifestList {
    pub size: u64,
    pub manifests: Vec<Arc<ManifestMeta>>,
}

/// Lists never change, so they are kept by name. Roots do, so they are kept by ETag, and nothing is kept by id.
#[derive(Debug, Default)]
pub(super) struct Cache {
    pub roots: Mutex<HashMap<Location, (String, Arc<Snapshot>)>>,
    pub lists: Mutex<HashMap<String, Arc<ManifestList>>>,
    /// Consecutive lists repeat each other's entries.
    pub entries: Mutex<HashSet<Arc<ManifestMeta>>>,
    /// Files of a commit that is not written yet, which a plan can already read.
    pub drafts: Mutex<HashMap<String, Bytes>>,
}
