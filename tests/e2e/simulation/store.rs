//! A store that asks a test before and after each request, and checks each delete against the published roots.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, path::Path,
};
use rand::{Rng, rngs::StdRng};

use super::lake::Lake;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request has no effect.
    Before,
    /// It takes effect, and its answer is lost.
    After,
    /// The process dies: this request and all later ones have no effect.
    Crash,
}

#[derive(Debug, Default)]
pub struct Script {
    /// For each request so far, whether it wrote.
    pub requests: Vec<bool>,
    pub fault: Option<(usize, Fault)>,
    /// Draws how long each request takes, in turns of the scheduler.
    pub delays: Option<StdRng>,
}

#[derive(Debug, Clone)]
pub struct Scripted {
    pub lake: Lake,
    pub script: Arc<Mutex<Script>>,
}

/// Mostly short, so that requests interleave, and sometimes long enough for a whole call to pass.
pub fn draw_delay(random: &mut StdRng) -> u32 {
    let longest = [2, 20, 600][[0.9, 0.985, 1.0].iter().position(|share| random.random::<f64>() < *share).unwrap()];
    random.random_range(0..=longest)
}

pub async fn pass(turns: u32) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

impl Scripted {
    async fn request<T>(&self, writes: bool, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let (fault, delay) = {
            let mut script = self.script.lock().unwrap();
            let number = script.requests.len();
            script.requests.push(writes);
            let fault = script.fault.filter(|(at, fault)| *at == number || (*fault == Fault::Crash && *at < number));
            (fault.map(|(_, fault)| fault), script.delays.as_mut().map_or(0, draw_delay))
        };
        let injected = || Error::Generic { store: "scripted", source: "an injected fault".into() };
        pass(delay).await;
        match fault {
            None => effect.await,
            Some(Fault::After) => effect.await.and(Err(injected())),
            Some(_) => Err(injected()),
        }
    }
}

impl fmt::Display for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scripted")
    }
}

#[async_trait]
impl ObjectStore for Scripted {
    async fn put_opts(&self, key: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.request(true, self.lake.store.put_opts(key, payload, options)).await
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        panic!("no Paimon procedure uploads in parts")
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(false, self.lake.store.get_opts(key, options)).await
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |key: Path| {
            let this = this.clone();
            async move {
                let effect = async {
                    // Like a disk, and unlike S3, it tells when a file was gone already.
                    let found = this.lake.store.head(&key).await;
                    found.map_err(|error| Error::NotFound { path: key.to_string(), source: error.into() })?;
                    this.lake.assert_unneeded(&key);
                    this.lake.store.delete(&key).await
                };
                this.request(true, effect).await.map(|()| key.clone())
            }
        };
        keys.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        let listed = async move { this.request(false, async { Ok(this.lake.store.list(prefix.as_ref())) }).await };
        futures::stream::once(listed).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request(false, self.lake.store.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("no Paimon procedure copies")
    }
}
