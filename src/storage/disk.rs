//! The local file system as an `ObjectStore` whose writes are durable and whose deletes go in batches.

use std::{
    ffi::OsString,
    fmt, fs,
    io::{self, Read, Write},
    ops::Range,
    os::fd::OwnedFd,
    path::{Path as FilePath, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
    local::LocalFileSystem,
    path::{Path, PathPart},
};
use rustix::fs::{AtFlags, Mode, OFlags};

#[cfg(target_os = "linux")]
use super::page_cache::PageCache;

/// Whole files up to this size are read as they are opened. A larger one is handed over open.
const SMALL_FILE: u64 = 256 << 10;
/// The most files that one trip to the blocking pool unlinks.
pub(crate) const UNLINK_BATCH: usize = 4000;
/// Marks a listed name that no key can spell. It is a noncharacter, so no real name has it.
pub(crate) const UNSPELLABLE: char = '\u{ffff}';

#[derive(Debug, Default)]
pub(crate) struct Disk {
    plain: LocalFileSystem,
    #[cfg(target_os = "linux")]
    page_cache: std::sync::Arc<PageCache>,
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Disk")
    }
}

pub(crate) fn file_path(key: &Path) -> PathBuf {
    format!("/{key}").into()
}

fn failure(key: &Path, source: io::Error) -> Error {
    let (path, kind, source) = (format!("/{key}"), source.kind(), source.into());
    match kind {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::NotFound { path, source },
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path, source },
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Error::PermissionDenied { path, source },
        _ => Error::Generic { store: "disk", source },
    }
}

async fn blocking<T: Send + 'static>(
    key: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let key = key.clone();
    tokio::task::spawn_blocking(move || work(&key).map_err(|error| failure(&key, error))).await?
}

fn object_meta(location: Path, metadata: &fs::Metadata) -> io::Result<ObjectMeta> {
    let modified: SystemTime = metadata.modified()?;
    let nanos = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    Ok(ObjectMeta {
        location,
        last_modified: modified.into(),
        size: metadata.len(),
        e_tag: Some(format!("{inode:x}-{nanos:x}-{:x}", metadata.len())),
        version: None,
    })
}

fn whole_file(bytes: Vec<u8>, meta: ObjectMeta) -> GetResult {
    let range = 0..bytes.len() as u64;
    let payload = GetResultPayload::Stream(stream::iter([Ok(bytes.into())]).boxed());
    GetResult { payload, meta, range, attributes: Default::default() }
}

/// Stages the bytes under a name that Paimon's listings ignore, syncs them, then publishes them.
fn write_durably(key: &Path, payload: &PutPayload, replace: bool) -> io::Result<()> {
    let target = file_path(key);
    let directory = target.parent().unwrap_or(FilePath::new("/"));
    create_directories(directory)?;
    let name: String = key.filename().unwrap_or_default().chars().take(48).collect();
    let staged = directory.join(format!(".{name}.{}.tmp", uuid::Uuid::new_v4()));
    let published = (|| {
        let mut file = fs::File::create_new(&staged)?;
        payload.iter().try_for_each(|chunk| file.write_all(chunk))?;
        file.sync_all()?;
        if replace { fs::rename(&staged, &target) } else { fs::hard_link(&staged, &target) }
    })();
    if !replace || published.is_err() {
        // At worst a temporary file stays, which orphan removal takes.
        let _ = fs::remove_file(&staged);
    }
    published?;
    sync(directory)
}

fn create_directories(directory: &FilePath) -> io::Result<()> {
    let missing: Vec<_> = directory.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    if !missing.is_empty() {
        fs::create_dir_all(directory)?;
    }
    missing.iter().filter_map(|created| created.parent()).try_for_each(sync)
}

pub(crate) fn sync(path: &FilePath) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Unlinks relative to an open directory, which spares the kernel a path walk for each file.
fn unlink_all(keys: Vec<Path>) -> Vec<Result<Path>> {
    let mut open: Option<(String, rustix::io::Result<OwnedFd>)> = None;
    let mut unlink = |key: &Path| {
        let (directory, name) = key.as_ref().rsplit_once('/').unwrap_or(("", key.as_ref()));
        let (_, handle) = match &mut open {
            Some(current) if current.0 == directory => current,
            stale => {
                let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
                stale.insert((directory.to_owned(), rustix::fs::open(format!("/{directory}"), flags, Mode::empty())))
            }
        };
        rustix::fs::unlinkat(handle.as_ref().map_err(|errno| *errno)?, name, AtFlags::empty())
    };
    let outcome = |key: Path| match unlink(&key) {
        Ok(()) => Ok(key),
        Err(errno) => Err(failure(&key, errno.into())),
    };
    keys.into_iter().map(outcome).collect()
}

/// A listed name as a key can hold it.
fn spelling(name: OsString) -> String {
    let spell = |c: char| if c.is_ascii_control() { UNSPELLABLE } else { c };
    match name.into_string() {
        Ok(name) if !name.bytes().any(|byte| byte.is_ascii_control()) => name,
        Ok(name) => name.chars().map(spell).collect(),
        Err(name) => name.to_string_lossy().chars().map(spell).chain([UNSPELLABLE]).collect(),
    }
}

fn list_directory(key: &Path) -> io::Result<ListResult> {
    let mut result = ListResult { common_prefixes: Vec::new(), objects: Vec::new() };
    for entry in fs::read_dir(file_path(key))? {
        let entry = entry?;
        let child = key.clone().join(PathPart::parse(&spelling(entry.file_name())).map_err(io::Error::other)?);
        let metadata = if entry.file_type()?.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
        match metadata {
            Ok(metadata) if metadata.is_dir() => result.common_prefixes.push(child),
            Ok(metadata) => result.objects.push(object_meta(child, &metadata)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(result)
}

#[async_trait]
impl ObjectStore for Disk {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.plain.put_opts(key, payload, options).await,
        };
        blocking(key, move |key| write_durably(key, &payload, replace)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(&self, key: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        blocking(key, |key| file_path(key).parent().map_or(Ok(()), create_directories)).await?;
        Ok(Box::new(SyncedUpload { upload: self.plain.put_multipart_opts(key, options).await?, key: key.clone() }))
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let wants_all = !options.head && options.range.is_none();
        #[cfg(target_os = "linux")]
        if wants_all && let Some((bytes, metadata)) = self.page_cache.read(&format!("/{key}"), SMALL_FILE) {
            let meta = object_meta(key.clone(), &metadata).map_err(|error| failure(key, error))?;
            options.check_preconditions(&meta)?;
            return Ok(whole_file(bytes, meta));
        }
        #[cfg(target_os = "linux")]
        let page_cache = self.page_cache.clone();
        let (file, meta, whole) = blocking(key, move |key| {
            let mut file = fs::File::open(file_path(key))?;
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                return Err(io::ErrorKind::NotFound.into());
            }
            let mut whole = None;
            if wants_all && metadata.len() <= SMALL_FILE {
                file.read_to_end(whole.insert(Vec::new()))?;
                #[cfg(target_os = "linux")]
                page_cache.learn(&format!("/{key}"), &file);
            }
            Ok((file, object_meta(key.clone(), &metadata)?, whole))
        })
        .await?;
        options.check_preconditions(&meta)?;
        if let Some(bytes) = whole {
            return Ok(whole_file(bytes, meta));
        }
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: "disk", source: error.into() })?;
        Ok(GetResult {
            payload: GetResultPayload::File(file, file_path(key)),
            meta,
            range,
            attributes: Default::default(),
        })
    }

    async fn get_ranges(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.plain.get_ranges(key, ranges).await
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        keys.try_chunks(UNLINK_BATCH)
            .map_err(|error| error.1)
            .and_then(|keys| async { Ok(stream::iter(tokio::task::spawn_blocking(|| unlink_all(keys)).await?)) })
            .try_flatten()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.plain.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        match blocking(&prefix.cloned().unwrap_or_default(), list_directory).await {
            Err(Error::NotFound { .. }) => Ok(ListResult { common_prefixes: Vec::new(), objects: Vec::new() }),
            listed => listed,
        }
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.plain.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct SyncedUpload {
    upload: Box<dyn MultipartUpload>,
    key: Path,
}

#[async_trait]
impl MultipartUpload for SyncedUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.upload.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let result = self.upload.complete().await?;
        blocking(&self.key, |key| file_path(key).ancestors().take(2).try_for_each(sync)).await?;
        Ok(result)
    }

    async fn abort(&mut self) -> Result<()> {
        self.upload.abort().await
    }
}
