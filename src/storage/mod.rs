//! Files on a disk, HDFS, S3, OSS, GCS or Azure, through `object_store`.

mod aws;
mod capabilities;
mod cloud;
mod create;
mod delete;
mod directory;
mod disk;
mod external_account;
mod failure;
mod granted;
mod hdfs;
mod location;
mod markers;
mod observe;
pub(crate) mod open_files;
mod oss;
#[cfg(target_os = "linux")]
mod page_cache;
mod redact;
mod remote_signing;
mod renewed;
mod resend;
mod settings;
#[cfg(test)]
mod tests;
mod upload;
mod vended;

pub(crate) use aws::AwsIdentity;
pub(crate) use create::CreateOutcome;
pub use create::Creation;
pub use delete::Deletion;
pub(crate) use disk::{is_staged, staged_name};
pub use failure::failure;
pub(crate) use failure::is_denied;
pub(crate) use location::split_name;
pub use location::{Backend, Location, StoreId};
pub use observe::{Layer, Observer, observe};
pub(crate) use redact::{HIDDEN, without_url_secrets};
pub use upload::Upload;
pub(crate) use vended::{Grant, Vendor};

use std::{
    collections::HashMap,
    fmt, fs,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use object_store::{GetOptions, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt, limit::LimitStore};

use crate::{Error, Result, config::CatalogConfig};
use directory::UNSPELLABLE;
use failure::unless_missing;
use location::StoreKind;
use settings::{CloudSettings, Keys};

const DEFAULT_CONCURRENT_REQUESTS: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileInfo {
    pub location: Location,
    pub size: u64,
    /// Milliseconds since the epoch.
    pub modified: i64,
    /// Changes when the content does.
    pub e_tag: Option<String>,
}

/// What lies directly inside a directory. A missing directory is empty.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub files: Vec<FileInfo>,
    pub directories: Vec<Location>,
    /// Names on a disk that have a control character or are not UTF-8, with `?` for it. They cannot be opened.
    pub unspellable: Vec<String>,
}

/// A file that is ready to be read.
pub enum Opened {
    InMemory(Bytes),
    /// A large file on a disk, which need not be in memory all at once.
    OnDisk(DiskFile),
}

pub struct DiskFile {
    file: fs::File,
    location: Location,
    pub size: u64,
    _permit: open_files::Permit,
}

impl DiskFile {
    /// Fills `buffer` from `offset` on. This blocks.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| {
            failure(object_store::Error::Generic { store: "disk", source: error.into() }, "read", &self.location)
        })
    }
}

/// The stores that one catalog's credentials reach.
#[derive(Clone)]
pub struct Storage {
    settings: Arc<CloudSettings>,
    max_requests: usize,
    layers: Vec<Layer>,
    stores: Arc<Mutex<HashMap<StoreId, Arc<dyn ObjectStore>>>>,
    oss_creators: Arc<OssCreators>,
    /// The credentials that a catalog's server gave for one table, the longest prefix first.
    granted: Arc<[Granted]>,
    /// Takes the place of the settings' credentials.
    loan: Option<Arc<vended::Loan>>,
}

/// For each bucket that was seen to honour its conditional create, when that was, and a client that sends it.
type OssCreators = tokio::sync::Mutex<HashMap<StoreId, (Instant, Arc<dyn ObjectStore>)>>;

struct Granted {
    prefix: Option<Location>,
    storage: Storage,
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

impl Storage {
    /// The first layer is the innermost.
    pub fn new(config: &CatalogConfig, layers: &[Layer]) -> Result<Self> {
        Self::with_keys(config, vec![config.storage.clone()], layers)
    }

    /// With the catalog's `read_only_storage` laid over its `storage`.
    pub(crate) fn for_reading(config: &CatalogConfig, layers: &[Layer]) -> Result<Self> {
        Self::with_keys(config, vec![config.storage.clone(), config.read_only_storage.clone()], layers)
    }

    fn with_keys(config: &CatalogConfig, keys: Vec<Keys>, layers: &[Layer]) -> Result<Self> {
        let settings = CloudSettings::new(keys, config.ambient_credentials)?;
        let max_requests =
            config.max_concurrent_requests.unwrap_or(DEFAULT_CONCURRENT_REQUESTS.min(open_files::share(8)));
        if !(1..=65_536).contains(&max_requests) {
            return Err(Error::invalid("max_concurrent_requests must be between 1 and 65536"));
        }
        let rate_cap = config.max_requests_per_second.map(|rate| observe(Arc::new(observe::RateCap::per_second(rate))));
        let layers = layers.iter().cloned().chain(rate_cap).collect();
        Ok(Self {
            settings: Arc::new(settings),
            max_requests,
            layers,
            stores: Arc::default(),
            oss_creators: Arc::default(),
            granted: Arc::default(),
            loan: None,
        })
    }

    /// The store that holds a location. Its key there is [`Location::key`].
    pub fn store(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        if let Some(granted) = self.granted_for(location) {
            return granted.store(location);
        }
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = stores.get(location.store()) {
            return Ok(store.clone());
        }
        let store = self.connect(location, false)?;
        stores.insert(location.store().clone(), store.clone());
        Ok(store)
    }

    pub(crate) fn aws_identity(&self) -> Result<AwsIdentity> {
        AwsIdentity::of(&self.settings.with_profiles()?)
    }

    fn connect(&self, location: &Location, never_overwrites: bool) -> Result<Arc<dyn ObjectStore>> {
        let client = cloud::connect(&self.settings, location.store(), self.loan.as_ref(), never_overwrites);
        let layered = self.layers.iter().fold(client.map_err(|error| error.at(location))?, |store, layer| layer(store));
        Ok(Arc::new(LimitStore::new(layered, self.max_requests)))
    }

    /// How many reads are worth having under way: a disk is bound by the cores, a cloud by latency.
    pub fn concurrency(&self, location: &Location) -> usize {
        if location.capabilities().mounted { (8 * cores()).min(self.max_requests) } else { self.max_requests }
    }

    /// A whole file, or `None` if there is none.
    pub async fn read(&self, location: &Location) -> Result<Option<Bytes>> {
        Ok(self.read_with_info(location).await?.map(|(bytes, _)| bytes))
    }

    pub async fn read_with_info(&self, location: &Location) -> Result<Option<(Bytes, FileInfo)>> {
        crate::planning::count_read();
        let store = self.store(location)?;
        let read = async {
            let found = store.get(location.key()).await?;
            let info = file_info(location, found.meta.clone());
            Ok((found.bytes().await?, info))
        };
        unless_missing(read.await, "read", location)
    }

    /// Like [`Storage::read`], for a reader that can take a large file piece by piece.
    pub async fn open(&self, location: &Location) -> Result<Option<Opened>> {
        crate::planning::count_read();
        let store = self.store(location)?;
        let _permit = if location.capabilities().mounted { open_files::for_reading().await } else { None };
        let open = async {
            let found = store.get(location.key()).await?;
            match found.payload {
                GetResultPayload::File(file, _) => {
                    Ok(Opened::OnDisk(DiskFile { file, location: location.clone(), size: found.meta.size, _permit }))
                }
                GetResultPayload::Stream(_) => found.bytes().await.map(Opened::InMemory),
            }
        };
        unless_missing(open.await, "read", location)
    }

    /// A file's first bytes and its size, in one request.
    pub async fn read_start(&self, location: &Location, length: u64) -> Result<Option<(Bytes, u64)>> {
        let store = self.store(location)?;
        let read = async {
            let found = store.get_opts(location.key(), GetOptions::new().with_range(Some(0..length))).await?;
            let size = found.meta.size;
            Ok((found.bytes().await?, size))
        };
        match unless_missing(read.await, "read", location) {
            // An empty file has no range to ask for.
            Err(_) if self.head(location).await?.is_some_and(|file| file.size == 0) => Ok(Some((Bytes::new(), 0))),
            outcome => outcome,
        }
    }

    pub async fn head(&self, location: &Location) -> Result<Option<FileInfo>> {
        let found = self.store(location)?.head(location.key()).await;
        unless_missing(found.map(|meta| file_info(location, meta)), "read", location)
    }

    pub async fn list(&self, directory: &Location) -> Result<Listing> {
        let listed = self.store(directory)?.list_with_delimiter(Some(directory.key())).await;
        let listed = listed.map_err(|error| failure(error, "list", directory))?;
        let mut listing = Listing::default();
        let mut is_spelt = |location: &Location| {
            let name = location.name();
            listing.unspellable.extend(name.contains(UNSPELLABLE).then(|| name.replace(UNSPELLABLE, "?")));
            // Hadoop marks a directory on S3 with an empty object of the directory's own name.
            !name.contains(UNSPELLABLE) && location != directory
        };
        let files = listed.objects.into_iter().map(|meta| file_info(directory, meta));
        listing.files = files.filter(|file| is_spelt(&file.location)).collect();
        listing.directories =
            listed.common_prefixes.into_iter().map(|key| directory.with_key(key)).filter(is_spelt).collect();
        Ok(listing)
    }

    /// Every file below a directory, in no order. Do not wait for other requests while reading it.
    pub fn list_recursively(&self, directory: &Location) -> Result<BoxStream<'static, Result<FileInfo>>> {
        let directory = directory.clone();
        let listed = self.store(&directory)?.list(Some(directory.key()));
        let convert = move |meta| match meta {
            Ok(meta) => Ok(file_info(&directory, meta)),
            Err(error) => Err(failure(error, "list", &directory)),
        };
        Ok(listed.map(convert).boxed())
    }

    /// Writes or replaces a file atomically and durably.
    pub async fn put(&self, location: &Location, bytes: impl Into<Bytes>) -> Result<()> {
        let written = self.store(location)?.put(location.key(), bytes.into().into()).await;
        written.map(drop).map_err(|error| failure(error, "write", location))
    }
}

pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

fn file_info(in_store_of: &Location, meta: ObjectMeta) -> FileInfo {
    FileInfo {
        location: in_store_of.with_key(meta.location),
        size: meta.size,
        modified: meta.last_modified.timestamp_millis(),
        e_tag: meta.e_tag,
    }
}
