use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arrow_flight::FlightClient;
use async_trait::async_trait;
use lakeside::{
    api::{CallReply, CallRequest, lakeside_client::LakesideClient, operations_client::OperationsClient},
    clock::SystemClock,
    config::Config,
    engine::Engine,
    server::Server,
    storage::{Layer, Observer, observe},
};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Status, transport::Channel};
use tonic_types::StatusExt;

/// A server inside the test's process, so that its stores can be wrapped.
pub struct Sidecar {
    pub engine: Arc<Engine>,
    pub channel: Channel,
    _stop: DropGuard,
}

impl Sidecar {
    pub async fn start(config: Config) -> Self {
        Self::with(config, &[]).await
    }

    pub async fn with(mut config: Config, layers: &[Layer]) -> Self {
        config.server.listen = "127.0.0.1:0".to_owned();
        let engine = Arc::new(Engine::with(&config, Arc::new(SystemClock), layers).unwrap());
        let server = Server::bind(engine.clone(), &config).await.unwrap();
        let endpoint = Channel::from_shared(format!("http://{}", server.address().unwrap())).unwrap();
        let stop = CancellationToken::new();
        tokio::spawn(server.run(stop.clone()));
        Self { engine, channel: endpoint.connect().await.unwrap(), _stop: stop.drop_guard() }
    }

    pub fn grpc(&self) -> LakesideClient<Channel> {
        LakesideClient::new(self.channel.clone())
    }

    pub fn flight(&self) -> FlightClient {
        FlightClient::new(self.channel.clone())
    }

    pub fn operations(&self) -> OperationsClient<Channel> {
        OperationsClient::new(self.channel.clone())
    }

    pub async fn call(&self, text: &str) -> Result<CallReply, Status> {
        self.send(text, "").await.unwrap()
    }

    /// Starts a call and does not wait for it.
    pub fn send(&self, text: &str, request_id: &str) -> JoinHandle<Result<CallReply, Status>> {
        let (mut client, request) = (self.grpc(), CallRequest { request_id: request_id.into(), ..statement(text) });
        tokio::spawn(async move { Ok(client.call(request).await?.into_inner()) })
    }
}

pub fn statement(text: &str) -> CallRequest {
    CallRequest { statement: text.to_owned(), ..CallRequest::default() }
}

/// The code and the `ErrorInfo` reason of a call that must have failed.
#[track_caller]
pub fn failure<T: Debug>(outcome: Result<T, impl Into<Status>>) -> (Code, String) {
    let status = outcome.map_err(Into::into).unwrap_err();
    (status.code(), status.get_details_error_info().map(|info| info.reason).unwrap_or_default())
}

/// Waits for something that another task or process brings about.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("it never happened");
}

/// Holds back the first delete until it is released.
#[derive(Debug, Default)]
pub struct Hold {
    taken: AtomicBool,
    pub reached: CancellationToken,
    pub release: CancellationToken,
}

impl Hold {
    pub async fn sidecar(config: Config) -> (Sidecar, Arc<Self>) {
        let hold = Arc::new(Self::default());
        (Sidecar::with(config, &[observe(hold.clone())]).await, hold)
    }

    pub async fn wait_until_reached(&self) {
        eventually(async || self.reached.is_cancelled()).await;
    }
}

#[async_trait]
impl Observer for Hold {
    async fn begin(&self, operation: &'static str) {
        if operation == "delete" && !self.taken.swap(true, Ordering::SeqCst) {
            self.reached.cancel();
            self.release.cancelled().await;
        }
    }
}
