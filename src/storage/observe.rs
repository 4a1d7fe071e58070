//! A layer that sees each request begin and end, to count requests or to space them out.

use std::{
    fmt,
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, stream, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result, path::Path,
};
use tokio::time::Instant;

/// Wraps every store of a catalog, to count, limit or fail its requests.
pub type Layer = Arc<dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync>;

/// A bulk delete, a listing of many pages and a multipart upload are one request each.
#[async_trait]
pub trait Observer: fmt::Debug + Send + Sync + 'static {
    /// The request waits for this. `operation` is "get", "head", "put", "list", "delete", "copy" or "rename".
    async fn begin(&self, operation: &'static str);

    /// A bulk delete can fail once for each file.
    fn failed(&self, _operation: &'static str, _error: &Error) {}
}

pub fn observe(observer: Arc<dyn Observer>) -> Layer {
    Arc::new(move |store| Arc::new(Observed { store, observer: observer.clone() }))
}

#[derive(Debug)]
struct Observed {
    store: Arc<dyn ObjectStore>,
    observer: Arc<dyn Observer>,
}

impl fmt::Display for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

impl Observed {
    async fn request<T>(&self, operation: &'static str, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.observer.begin(operation).await;
        request.await.inspect_err(|error| self.observer.failed(operation, error))
    }

    fn stream<T: Send + 'static>(
        &self,
        operation: &'static str,
        open: impl FnOnce(&dyn ObjectStore) -> BoxStream<'static, Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (store, observer) = (self.store.clone(), self.observer.clone());
        let opened = async move {
            observer.begin(operation).await;
            open(&store).map(move |item| item.inspect_err(|error| observer.failed(operation, error)))
        };
        stream::once(opened).flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for Observed {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.request("put", self.store.put_opts(key, payload, options)).await
    }

    async fn put_multipart_opts(&self, key: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.request("put", self.store.put_multipart_opts(key, options)).await
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(if options.head { "head" } else { "get" }, self.store.get_opts(key, options)).await
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.stream("delete", |store| store.delete_stream(keys))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned();
        self.stream("list", move |store| store.list(prefix.as_ref()))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request("list", self.store.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.request("copy", self.store.copy_opts(from, to, options)).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.request("rename", self.store.rename_opts(from, to, options)).await
    }
}

/// Spaces requests evenly. Idle time earns no burst.
#[derive(Debug)]
pub(crate) struct RateCap {
    spacing: Duration,
    next_free: Mutex<Instant>,
}

impl RateCap {
    pub(crate) fn per_second(requests: NonZeroU32) -> Self {
        Self { spacing: Duration::from_secs(1) / requests.get(), next_free: Mutex::new(Instant::now()) }
    }

    fn reserve(&self, now: Instant) -> Instant {
        let mut next_free = self.next_free.lock().unwrap_or_else(PoisonError::into_inner);
        let start = now.max(*next_free);
        *next_free = start + self.spacing;
        start
    }
}

#[async_trait]
impl Observer for RateCap {
    async fn begin(&self, _operation: &'static str) {
        let now = Instant::now();
        let start = self.reserve(now);
        if start > now {
            tokio::time::sleep_until(start).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::CatalogConfig,
        storage::{Location, Storage},
    };

    #[test]
    fn requests_are_spaced_and_idle_time_earns_no_burst() {
        let cap = RateCap::per_second(NonZeroU32::new(10).unwrap());
        let zero = Instant::now();
        let start = |asked: u64| (cap.reserve(zero + Duration::from_millis(asked)) - zero).as_millis();
        assert_eq!([0, 0, 50, 5000, 5000].map(start), [0, 100, 200, 5000, 5100]);
    }

    #[tokio::test]
    async fn a_catalogs_cap_holds_its_requests_back() {
        let config = CatalogConfig { max_requests_per_second: NonZeroU32::new(50), ..CatalogConfig::default() };
        let (folder, started) = (tempfile::tempdir().unwrap(), Instant::now());
        let storage = Storage::new(&config, &[]).unwrap();
        let root = Location::parse(folder.path().to_str().unwrap()).unwrap();
        let file = root.child("f").unwrap();
        storage.put(&file, "x").await.unwrap();
        assert_eq!(storage.read(&file).await.unwrap().unwrap(), "x");
        assert_eq!(storage.list(&root).await.unwrap().files.len(), 1);
        storage.delete(&file).await.unwrap();
        assert!(started.elapsed() >= Duration::from_millis(60));
    }
}
