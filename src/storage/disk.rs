//! The local file system as an `ObjectStore` whose writes are durable and whose deletes go in batches.

use std::{
    fmt, fs,
    io::{self, Read, Write},
    ops::Range,
    os::{fd::OwnedFd, unix::fs::FileExt},
    path::Path as FilePath,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart, local::LocalFileSystem,
    path::Path,
};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::directory::{file_path, list_directory, object_meta, walk};
#[cfg(target_os = "linux")]
use super::page_cache::PageCache;

/// Whole files up to this size are read as they are opened. A larger one is handed over open.
const SMALL_FILE: u64 = 256 << 10;
/// The most files that one trip to the blocking pool unlinks.
pub(crate) const UNLINK_BATCH: usize = 4000;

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
    let (key, _permit) = (key.clone(), super::open_files::for_a_visit().await);
    crate::task::spawn_blocking(move || work(&key).map_err(|error| failure(&key, error))).await?
}

/// A new hidden name, under which a file is written before it gets its own.
pub(crate) fn staged_name(name: &str) -> String {
    format!(".{}.{}.tmp", name.chars().take(48).collect::<String>(), uuid::Uuid::new_v4())
}

fn whole_file(bytes: Vec<u8>, meta: ObjectMeta) -> GetResult {
    let range = 0..bytes.len() as u64;
    let payload = GetResultPayload::Stream(stream::iter([Ok(bytes.into())]).boxed());
    GetResult { payload, meta, range, attributes: Default::default() }
}

/// Whether a name is of the kind that [`write_durably`] stages under, which a crash can leave. Paimon's are alike.
pub(crate) fn is_staged(name: &str) -> bool {
    let id = name.strip_suffix(".tmp").and_then(|stem| stem.rsplit('.').next());
    name.starts_with('.') && id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}

/// Stages the bytes under a name that Paimon's listings ignore, syncs them, then publishes them.
fn write_durably(key: &Path, payload: &PutPayload, replace: bool) -> io::Result<()> {
    let target = file_path(key);
    let directory = target.parent().unwrap_or(FilePath::new("/"));
    create_directories(directory)?;
    let staged = directory.join(staged_name(key.filename().unwrap_or_default()));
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
        let (directory, name) = super::split_name(key.as_ref());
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

fn read_ranges(key: &Path, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let file = fs::File::open(file_path(key))?;
    let size = file.metadata()?.len();
    let read = |range: &Range<u64>| {
        // A damaged footer can ask for any range.
        if range.start > range.end || range.end > size {
            return Err(io::Error::other(format!("bytes {range:?} are not within its {size} bytes")));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
    };
    ranges.iter().map(read).collect()
}

/// The directories that a recursive listing has yet to read, and where it began.
type Walk = (Vec<Path>, Path);

async fn next_files((mut pending, root): Walk) -> Result<Option<(Vec<ObjectMeta>, Walk)>> {
    if pending.is_empty() {
        return Ok(None);
    }
    blocking(&root, move |root| Ok(Some((walk(&mut pending)?, (pending, root.clone()))))).await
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
        let ranges = ranges.to_vec();
        blocking(key, move |key| read_ranges(key, &ranges)).await
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        keys.try_chunks(UNLINK_BATCH)
            .map_err(|error| error.1)
            .and_then(|keys| async { Ok(stream::iter(crate::task::spawn_blocking(|| unlink_all(keys)).await?)) })
            .try_flatten()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let root = prefix.cloned().unwrap_or_default();
        stream::try_unfold((vec![root.clone()], root), next_files)
            .map_ok(|files| stream::iter(files).map(Ok))
            .try_flatten()
            .boxed()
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
