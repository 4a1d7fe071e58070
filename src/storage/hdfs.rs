//! HDFS and ViewFS. A file is written under a hidden name and then renamed, as Hadoop's own writers commit.

use std::{
    fmt, io,
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use futures::{FutureExt, StreamExt, TryStreamExt, stream, stream::BoxStream};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions, client::FileStatus, file::FileWriter};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart, path::Path,
};
use tokio::sync::oneshot;

use super::staged_name;

/// Half a minute in all, which outlasts a failover.
const WAITS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_max_times(10);
const TIMEOUT: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 16;
const WRITTEN: PutResult = PutResult { e_tag: None, version: None };

#[derive(Debug, Clone)]
pub(super) struct Hdfs(Client);

impl fmt::Display for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HDFS")
    }
}

fn exception(error: &HdfsError) -> &str {
    match error {
        HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) => {
            class.rsplit('.').next().unwrap_or_default()
        }
        _ => "",
    }
}

fn failure(key: &Path, error: HdfsError) -> Error {
    // The rest is Java's stack.
    let (path, text) = (format!("/{key}"), error.to_string().lines().next().unwrap_or_default().to_owned());
    match (&error, exception(&error)) {
        (HdfsError::FileNotFound(_), _) | (_, "FileNotFoundException") => Error::NotFound { path, source: text.into() },
        (HdfsError::AlreadyExists(_), _) => Error::AlreadyExists { path, source: text.into() },
        (HdfsError::GSSAPIError(..) | HdfsError::SASLError(_) | HdfsError::NoSASLMechanism, _) => {
            Error::Unauthenticated { path, source: format!("{text}; with Kerberos, run kinit first").into() }
        }
        (_, "AccessControlException" | "AuthorizationException") => {
            Error::PermissionDenied { path, source: text.into() }
        }
        _ => Error::Generic { store: "HDFS", source: text.into() },
    }
}

async fn in_time<T>(work: impl Future<Output = hdfs_native::Result<T>>) -> hdfs_native::Result<T> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()))
}

/// The client asks each NameNode once, and during a failover none is active.
async fn patiently<T, F: Future<Output = hdfs_native::Result<T>>>(key: &Path, work: impl Fn() -> F) -> Result<T> {
    let passes = |error: &HdfsError| match error {
        HdfsError::IOError(cause) => cause.kind() != io::ErrorKind::TimedOut,
        HdfsError::DataTransferError(_) => true,
        _ => ["StandbyException", "RetriableException", "SafeModeException"].contains(&exception(error)),
    };
    (|| in_time(work())).retry(WAITS).when(passes).await.map_err(|error| failure(key, error))
}

fn object_meta(location: Path, status: &FileStatus) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: (UNIX_EPOCH + Duration::from_millis(status.modification_time.min(1 << 48))).into(),
        size: status.length as u64,
        e_tag: Some(format!("{:x}-{:x}", status.modification_time, status.length)),
        version: None,
    }
}

fn staged(key: &Path) -> String {
    let (directory, name) = super::split_name(key.as_ref());
    format!("/{directory}/{}", staged_name(name)).replacen("//", "/", 1)
}

/// Settings that send every read to the active NameNode. An observer lags, and could hide a new tag from a collector.
fn without_observers(directory: Option<&str>) -> Vec<(String, &'static str)> {
    const KEY: &str = "dfs.client.failover.proxy.provider.";
    const ACTIVE_ONLY: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
    let of_home = || std::env::var("HADOOP_HOME").ok().map(|home| format!("{home}/etc/hadoop"));
    let directory = directory.map(str::to_owned).or_else(|| std::env::var("HADOOP_CONF_DIR").ok()).or_else(of_home);
    let files =
        directory.iter().flat_map(|directory| ["core", "hdfs"].map(|name| format!("{directory}/{name}-site.xml")));
    let settings: String = files.filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    let services = settings.split(KEY).skip(1).filter_map(|rest| rest.split('<').next());
    services.map(|service| (format!("{KEY}{}", service.trim()), ACTIVE_ONLY)).collect()
}

impl Hdfs {
    /// `store` is a scheme and a name service, a host or nothing, for `fs.defaultFS`. Nothing is contacted yet.
    pub(super) fn connect(store: &str, directory: Option<&str>) -> crate::Result<Self> {
        let builder = |url: String| {
            let builder = ClientBuilder::new().with_url(url).with_config(without_observers(directory));
            directory.into_iter().fold(builder, ClientBuilder::with_config_dir)
        };
        let client = builder(format!("{store}/")).build().or_else(|error| match (&error, store.split_once("://")) {
            (HdfsError::InvalidArgument(why), Some(("hdfs", _))) if why.contains("No NameNode") => {
                builder(format!("{store}:8020/")).build()
            }
            // The client insists on one. This host is in no DNS, so a path outside every mount fails.
            (HdfsError::InvalidArgument(why), Some(("viewfs", table))) if why.contains("No viewfs fallback") => {
                let fallback = (format!("fs.viewfs.mounttable.{table}.linkFallback"), "hdfs://no-mount.invalid:8020/");
                builder(format!("{store}/")).with_config([fallback]).build()
            }
            _ => Err(error),
        });
        client.map(Self).map_err(|error| {
            crate::Error::invalid(format!("cannot set up storage for {store}: {error}"))
                .advise("Set HADOOP_CONF_DIR to the folder of core-site.xml and hdfs-site.xml")
        })
    }

    async fn publish(&self, mut file: FileWriter, staged: &str, key: &Path, replace: bool) -> hdfs_native::Result<()> {
        file.close().await?;
        self.0.rename(staged, &format!("/{key}"), replace).await.map_err(|error| match exception(&error) {
            // So says a rename that was sent again after it had worked.
            "FileNotFoundException" => HdfsError::DataTransferError(format!("{staged} is gone")),
            _ => error,
        })
    }

    async fn write(&self, key: &Path, payload: &PutPayload, replace: bool) -> hdfs_native::Result<()> {
        let staged = staged(key);
        let mut file = self.0.create(&staged, WriteOptions::default()).await?;
        let written = async {
            for chunk in payload.iter() {
                file.write(chunk.clone()).await?;
            }
            self.publish(file, &staged, key, replace).await
        };
        let outcome = written.await;
        if outcome.is_err() {
            let _ = self.0.delete(&staged, false).await;
        }
        outcome
    }

    async fn list_directory(self, key: Path) -> Result<ListResult> {
        let (path, mut listed) = (format!("/{key}"), ListResult { common_prefixes: Vec::new(), objects: Vec::new() });
        let entries = match patiently(&key, || self.0.list_status(&path, false)).await {
            Err(Error::NotFound { .. }) => Vec::new(),
            entries => entries?,
        };
        // A file lists as itself.
        for entry in entries.iter().filter(|entry| entry.path != path) {
            match Path::parse(&entry.path)? {
                child if entry.isdir => listed.common_prefixes.push(child),
                child => listed.objects.push(object_meta(child, entry)),
            }
        }
        Ok(listed)
    }
}

#[async_trait]
impl ObjectStore for Hdfs {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        patiently(key, || self.write(key, &payload, options.mode == PutMode::Overwrite)).await.map(|()| WRITTEN)
    }

    async fn put_multipart_opts(&self, key: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let create = || async {
            let staged = staged(key);
            Ok((self.0.create(&staged, WriteOptions::default()).await?, staged))
        };
        let ((file, staged), (give, take)) = (patiently(key, create).await?, oneshot::channel());
        let _ = give.send(file);
        Ok(Box::new(Upload { hdfs: self.clone(), key: key.clone(), staged, file: Some(take) }))
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let path = format!("/{key}");
        let read = || async {
            let open = async { if options.head { Ok(None) } else { self.0.read(&path).await.map(Some) } };
            let (status, file) = futures::try_join!(self.0.get_file_info(&path), open)?;
            if status.isdir {
                return Err(HdfsError::FileNotFound(path.clone()));
            }
            let mut meta = object_meta(key.clone(), &status);
            let Some(file) = file else { return Ok((meta, 0..0, None)) };
            meta.size = file.file_length() as u64;
            let range = options.range.as_ref().map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
            let range = range.map_err(|error| HdfsError::InvalidArgument(error.to_string()))?;
            let (start, length) = (range.start as usize, (range.end - range.start) as usize);
            Ok((meta, range, if length == 0 { None } else { Some(file.read_range(start, length).await?) }))
        };
        let (meta, range, bytes) = patiently(key, read).await?;
        let payload = GetResultPayload::Stream(stream::iter(bytes.map(Ok)).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let client = self.0.clone();
        let delete = move |key: Result<Path>| {
            let client = client.clone();
            async move {
                let key = key?;
                let path = format!("/{key}");
                match patiently(&key, || client.delete(&path, false)).await? {
                    true => Ok(key),
                    false => Err(failure(&key, HdfsError::FileNotFound(path))),
                }
            }
        };
        keys.map(delete).buffered(AT_ONCE).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let start = (self.clone(), vec![prefix.cloned().unwrap_or_default()]);
        let next = |(hdfs, mut waiting): (Self, Vec<Path>)| async move {
            let some = waiting.split_off(waiting.len().saturating_sub(AT_ONCE));
            let listed =
                futures::future::try_join_all(some.into_iter().map(|key| hdfs.clone().list_directory(key))).await?;
            let (is_done, mut files) = (listed.is_empty(), Vec::new());
            for directory in listed {
                waiting.extend(directory.common_prefixes);
                files.extend(directory.objects.into_iter().map(Ok));
            }
            Ok::<_, Error>((!is_done).then(|| (stream::iter(files), (hdfs, waiting))))
        };
        stream::try_unfold(start, next).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.clone().list_directory(prefix.cloned().unwrap_or_default()).await
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(Error::NotSupported { source: "HDFS copies no files".into() })
    }
}

/// Parts may be sent side by side, so each waits for the file from the one before it.
struct Upload {
    hdfs: Hdfs,
    key: Path,
    staged: String,
    file: Option<oneshot::Receiver<FileWriter>>,
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.staged)
    }
}

async fn in_turn(file: Option<oneshot::Receiver<FileWriter>>) -> hdfs_native::Result<FileWriter> {
    async { file?.await.ok() }.await.ok_or_else(|| HdfsError::OperationFailed("an earlier part failed".to_owned()))
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let ((give, take), key) = (oneshot::channel(), self.key.clone());
        let before = self.file.replace(take);
        let write = async move {
            let mut file = in_turn(before).await?;
            for chunk in data {
                in_time(file.write(chunk)).await?;
            }
            let _ = give.send(file);
            Ok(())
        };
        write.map(move |written| written.map_err(|error| failure(&key, error))).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let last = self.file.take();
        let publish = async { self.hdfs.publish(in_turn(last).await?, &self.staged, &self.key, true).await };
        in_time(publish).await.map(|()| WRITTEN).map_err(|error| failure(&self.key, error))
    }

    async fn abort(&mut self) -> Result<()> {
        patiently(&self.key, || self.hdfs.0.delete(&self.staged, false)).await.map(drop)
    }
}
