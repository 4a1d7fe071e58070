//! Reads small files that the kernel already has in memory, on the calling thread.
//!
//! Handing a read to the blocking pool and back costs more than reading such a file, and a call reads thousands.

use std::{
    fs::{File, Metadata},
    io::IoSliceMut,
    sync::{PoisonError, RwLock},
};

use foldhash::HashMap;
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags},
    io::ReadWriteFlags,
};

const TMPFS: u32 = 0x0102_1994;
/// ext2 to ext4, XFS and Btrfs. On a network or FUSE file system, even an open of a cached name can wait.
const DISK_FILE_SYSTEMS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
const REMEMBERED_DIRECTORIES: usize = 4096;

/// For each directory that has been read from, the flags of a read that cannot wait, if there are any.
#[derive(Debug, Default)]
pub(crate) struct PageCache(RwLock<HashMap<String, Option<ReadWriteFlags>>>);

impl PageCache {
    fn flags(&self, directory: &str) -> Option<Option<ReadWriteFlags>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(directory).copied()
    }

    /// Notes the file system of a file that was opened in the ordinary way. This can block.
    pub(crate) fn learn(&self, path: &str, file: &File) {
        let Some((directory, _)) = path.rsplit_once('/') else { return };
        if self.flags(directory).is_some() {
            return;
        }
        let flags = match rustix::fs::fstatfs(file).map(|system| system.f_type as u32) {
            // It has no disk to wait for, and refuses the flag.
            Ok(TMPFS) => Some(ReadWriteFlags::empty()),
            Ok(system) if DISK_FILE_SYSTEMS.contains(&system) => Some(ReadWriteFlags::NOWAIT),
            _ => None,
        };
        let mut directories = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if directories.len() >= REMEMBERED_DIRECTORIES {
            directories.clear();
        }
        directories.insert(directory.to_owned(), flags);
    }

    /// A whole file of at most `limit` bytes. `None` says nothing about the file: read it in the ordinary way.
    pub(crate) fn read(&self, path: &str, limit: u64) -> Option<(Vec<u8>, Metadata)> {
        let flags = self.flags(path.rsplit_once('/')?.0)??;
        let open = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let resolve = ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS;
        let file = File::from(rustix::fs::openat2(CWD, path, open, Mode::empty(), resolve).ok()?);
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= limit)?;
        // The spare byte shows a file that has grown meanwhile.
        let mut bytes = vec![0; metadata.len() as usize + 1];
        let length = rustix::io::preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, flags).ok()?;
        bytes.truncate(length);
        (length as u64 == metadata.len()).then_some((bytes, metadata))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_small_file_of_a_known_directory_is_read() {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let real = folder.path().canonicalize().unwrap();
        let [file, missing, directory] = ["f", "m", "d"].map(|name| format!("{}/{name}", real.display()));
        std::fs::write(&file, "four").unwrap();
        std::fs::create_dir(&directory).unwrap();
        let cache = PageCache::default();
        let read = |path, limit| cache.read(path, limit).map(|(bytes, _)| bytes);
        assert_eq!(read(&file, 4), None);

        cache.learn(&file, &File::open(&file).unwrap());
        // An older kernel cannot open a file without waiting, and a change of mounts anywhere can fail one attempt.
        let can_open = rustix::fs::openat2(CWD, "/", OFlags::PATH, Mode::empty(), ResolveFlags::CACHED).is_ok();
        assert_eq!((0..3).find_map(|_| read(&file, 4)), can_open.then(|| b"four".to_vec()));
        assert_eq!([read(&file, 3), read(&missing, 4), read(&directory, 4096)], [None, None, None]);
    }
}
