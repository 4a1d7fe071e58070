//! A store that asks a test before and after each request, and checks each delete against the published roots.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryStreamExt, stream, stream::BoxStream};
use lakeside::{config::TableFormat, invocation::Control};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart, path::Path,
};
use rand::{Rng, rngs::StdRng};

use super::{
    iceberg_oracle,
    lake::{Lake, relative},
};
use crate::support::written;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request has no effect.
    Before,
    /// It takes effect, and its answer is lost. A read or a listing breaks off halfway.
    After,
    /// The same, and so many more requests have no effect.
    Outage(usize),
    /// The process dies: this request and all later ones have no effect.
    Crash,
    /// The request succeeds, and meanwhile the caller cancels.
    Cancel,
}

impl Fault {
    /// What it means for the request that comes `distance` after the one that it strikes.
    fn at(self, distance: usize) -> Option<Self> {
        match self {
            Self::Cancel => None,
            Self::After | Self::Outage(_) if distance == 0 => Some(Self::After),
            Self::Outage(more) => (distance <= more).then_some(Self::Before),
            _ => (distance == 0 || self == Self::Crash).then_some(Self::Before),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Read,
    Write,
    /// A write that needs its name to be free, which is how a commit lands.
    Create,
    Delete,
}

#[derive(Debug, Default)]
pub struct Script {
    pub requests: Vec<Request>,
    pub fault: Option<(usize, Fault)>,
    pub control: Control,
    /// Draws how long each request takes, in turns of the scheduler.
    pub delays: Option<StdRng>,
    /// This request waits until the test takes its number away.
    pub stalled: Option<usize>,
    /// A bulk delete is one request with one answer, as on S3. Otherwise each file is a request.
    pub deletes_in_bulk: bool,
    /// A file that the store will not delete.
    pub protected: Option<String>,
    pub uploads_begun: usize,
    /// Those that were completed or aborted.
    pub uploads_ended: usize,
}

impl Script {
    /// The numbers of the requests so far that were not reads.
    pub fn writes(&self) -> Vec<usize> {
        (0..self.requests.len()).filter(|number| self.requests[*number] != Request::Read).collect()
    }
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

fn injected() -> Error {
    Error::Generic { store: "scripted", source: "an injected fault".into() }
}

impl Scripted {
    /// Counts a request and lets its time pass. Fails if it is to have no effect, or else says if its answer is lost.
    async fn admit(&self, request: Request) -> Result<bool> {
        let (number, fault, delay) = {
            let mut script = self.script.lock().unwrap();
            let number = script.requests.len();
            script.requests.push(request);
            if script.fault == Some((number, Fault::Cancel)) {
                script.control.cancel.cancel();
            }
            let fault = script.fault.and_then(|(at, fault)| fault.at(number.checked_sub(at)?));
            (number, fault, script.delays.as_mut().map_or(0, draw_delay))
        };
        pass(delay).await;
        while self.script.lock().unwrap().stalled == Some(number) {
            pass(1).await;
        }
        if fault == Some(Fault::Before) { Err(injected()) } else { Ok(fault.is_some()) }
    }

    async fn request<T>(&self, request: Request, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let is_lost = self.admit(request).await?;
        let outcome = effect.await;
        if is_lost { Err(injected()) } else { outcome }
    }

    /// Every file is as old as the fixtures, whenever the test runs.
    fn dated(&self, file: ObjectMeta) -> ObjectMeta {
        ObjectMeta { last_modified: written(self.lake.format).into(), ..file }
    }

    async fn remove(&self, key: Path) -> Result<Path> {
        // Like a disk, and unlike S3, it tells when a file was gone already.
        let found = self.lake.store.head(&key).await;
        found.map_err(|error| Error::NotFound { path: key.to_string(), source: error.into() })?;
        match self.lake.format {
            TableFormat::Paimon => self.lake.assert_unneeded(&key),
            TableFormat::Iceberg => iceberg_oracle::assert_unneeded(&self.lake, relative(&key)),
        }
        if self.script.lock().unwrap().protected.as_deref() == Some(relative(&key)) {
            return Err(Error::PermissionDenied { path: key.to_string(), source: "an injected refusal".into() });
        }
        self.lake.store.delete(&key).await.map(|()| key)
    }
}

#[derive(Debug)]
struct Upload {
    store: Scripted,
    parts: Box<dyn MultipartUpload>,
    has_ended: bool,
}

impl Upload {
    fn end(&mut self, is_lost: bool) -> Result<()> {
        self.store.script.lock().unwrap().uploads_ended += usize::from(!std::mem::replace(&mut self.has_ended, true));
        if is_lost { Err(injected()) } else { Ok(()) }
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        // A part that fails is left out, so that an upload which is completed all the same is damaged.
        match self.store.admit(Request::Write).now_or_never().expect("no test delays an upload") {
            Ok(false) => self.parts.put_part(part),
            Ok(true) | Err(_) => async { Err(injected()) }.boxed(),
        }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let is_lost = self.store.admit(Request::Write).await?;
        let outcome = self.parts.complete().await;
        self.end(is_lost).and(outcome)
    }

    async fn abort(&mut self) -> Result<()> {
        let is_lost = self.store.admit(Request::Write).await?;
        self.end(is_lost)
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
        let request = if options.mode == PutMode::Create { Request::Create } else { Request::Write };
        self.request(request, self.lake.store.put_opts(key, payload, options)).await
    }

    async fn put_multipart_opts(&self, key: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let parts = self.request(Request::Write, self.lake.store.put_multipart_opts(key, options)).await?;
        self.script.lock().unwrap().uploads_begun += 1;
        Ok(Box::new(Upload { store: self.clone(), parts, has_ended: false }))
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let (breaks_off, is_head) = (self.admit(Request::Read).await?, options.head);
        let found = self.lake.store.get_opts(key, options).await;
        match found.map(|found| GetResult { meta: self.dated(found.meta), ..found }) {
            Ok(found) if breaks_off && !is_head => {
                let (meta, range, attributes) = (found.meta.clone(), found.range.clone(), found.attributes.clone());
                let bytes = found.bytes().await?;
                let body = stream::iter([Ok(bytes.slice(..bytes.len() / 2)), Err(injected())]);
                Ok(GetResult { payload: GetResultPayload::Stream(body.boxed()), meta, range, attributes })
            }
            _ if breaks_off => Err(injected()),
            outcome => outcome,
        }
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        if !self.script.lock().unwrap().deletes_in_bulk {
            let delete = move |key| {
                let this = this.clone();
                async move { this.request(Request::Delete, this.remove(key)).await }
            };
            return keys.and_then(delete).boxed();
        }
        let answer = async move {
            let effect = async { Ok(keys.and_then(|key| this.remove(key)).collect::<Vec<_>>().await) };
            this.request(Request::Delete, effect).await.map(stream::iter)
        };
        stream::once(answer).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        let listed = async move {
            let breaks_off = this.admit(Request::Read).await?;
            let mut files: Vec<_> =
                this.lake.store.list(prefix.as_ref()).map_ok(|file| this.dated(file)).collect().await;
            if breaks_off {
                files.truncate(files.len() / 2);
                files.push(Err(injected()));
            }
            Result::<_>::Ok(stream::iter(files))
        };
        stream::once(listed).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listed = self.request(Request::Read, self.lake.store.list_with_delimiter(prefix)).await?;
        Ok(ListResult { objects: listed.objects.into_iter().map(|file| self.dated(file)).collect(), ..listed })
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("no procedure copies")
    }
}
