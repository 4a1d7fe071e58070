//! How kinds of store differ. Code outside `storage` asks for the one trait that it depends on.

use super::location::{Location, StoreKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// A directory exists even when it is empty. Without them, an empty object may mark one.
    pub directories: bool,
    /// Hadoop's writers keep a `.<name>.crc` beside each file.
    pub checksum_files: bool,
    /// Java's writers publish a file by a rename, not by a look and then a write.
    pub atomic_rename: bool,
    /// A write that failed, or that was sent twice, may land later.
    pub late_writes: bool,
    /// The operating system serves the files: a read takes no round trip, a large file is read piece by piece, and
    /// links can give one file several paths.
    pub mounted: bool,
    /// One store can go by several names, as by a name service and a host, or through the client of S3.
    pub aliases: bool,
}

const DISK: Capabilities = Capabilities {
    directories: true,
    checksum_files: true,
    atomic_rename: true,
    late_writes: false,
    mounted: true,
    aliases: false,
};
const OBJECT_STORE: Capabilities = Capabilities {
    directories: false,
    checksum_files: false,
    atomic_rename: false,
    late_writes: true,
    mounted: false,
    aliases: false,
};
const HDFS: Capabilities = Capabilities { directories: true, atomic_rename: true, aliases: true, ..OBJECT_STORE };

impl Location {
    pub(crate) fn capabilities(&self) -> Capabilities {
        match self.store().kind() {
            StoreKind::Disk => DISK,
            StoreKind::Hdfs => HDFS,
            StoreKind::Oss => Capabilities { aliases: true, ..OBJECT_STORE },
            StoreKind::S3 | StoreKind::Gcs | StoreKind::Azure => OBJECT_STORE,
        }
    }

    /// The path under which the operating system knows it, if its store is mounted.
    pub(crate) fn disk_path(&self) -> Option<std::path::PathBuf> {
        self.capabilities().mounted.then(|| super::directory::file_path(self.key()))
    }
}
