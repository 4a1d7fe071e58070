//! GCS and Azure, for which we have no real server: where requests go, who signs them, and what a failure shows.

use std::sync::{Arc, Mutex};

use axum::{extract::Request, http::StatusCode};
use lakeside::{
    ErrorKind,
    config::{CatalogConfig, Secret},
    storage::{Location, Storage},
};

use crate::support::{Lake, Outcome, lakeside};

/// The client spells this signature in another way.
const SAS: &str = "sv=2022-11-02&sp=rwdl&sig=open+sesame/now=";

/// The target of a request, and its `Authorization` header.
type Seen = (String, Option<String>);

/// Gives each request the next answer, and the last one again.
struct Store {
    url: String,
    requests: Arc<Mutex<Vec<Seen>>>,
}

impl Store {
    async fn answering(answers: Vec<(u16, String)>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let store = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = store.requests.clone();
        let answer = move |request: Request| {
            let mut requests = requests.lock().unwrap();
            let (status, body) = answers[requests.len().min(answers.len() - 1)].clone();
            let authorization = request.headers().get("authorization").map(|value| value.to_str().unwrap().to_owned());
            requests.push((request.uri().to_string(), authorization));
            let kind = [("content-type", "multipart/mixed; boundary=b")];
            std::future::ready((StatusCode::from_u16(status).unwrap(), kind, body))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        store
    }

    async fn denying() -> Self {
        Self::answering(vec![(403, String::new())]).await
    }

    fn requests(&self) -> Vec<Seen> {
        self.requests.lock().unwrap().clone()
    }

    async fn delete_on_azure(&self) -> lakeside::Result<()> {
        let keys = [("endpoint", self.url.as_str()), ("allow_http", "true"), ("account_name", "a"), ("sas_token", SAS)];
        let storage = keys.map(|(key, value)| (key.to_owned(), Secret(value.to_owned()))).into();
        let storage = Storage::new(&CatalogConfig { storage, ..CatalogConfig::default() }, &[]).unwrap();
        storage.delete(&Location::parse("az://lake/f").unwrap()).await
    }
}

async fn list_tables(warehouse: &str, storage: &str, variables: &[(&str, &str)]) -> Outcome {
    let lake = Lake::new();
    let settings = format!("[catalogs.lake]\nwarehouse = '{warehouse}'\n[catalogs.lake.storage]\n{storage}");
    let mut command = lakeside(&["list", "tables", "--config", &lake.write("cloud.toml", settings)]);
    command.envs(variables.iter().copied());
    tokio::task::spawn_blocking(move || Outcome::of(&mut command)).await.unwrap()
}

#[tokio::test]
async fn a_catalogs_azure_endpoint_and_sas_beat_the_environment() {
    let (ours, other) = (Store::denying().await, Store::denying().await);
    let storage = format!("endpoint = '{}'\nallow_http = true\naccount_name = 'a'\nsas_token = '{SAS}'", ours.url);
    let variables = [
        ("AZURE_STORAGE_USE_EMULATOR", "true"),
        ("AZURITE_BLOB_STORAGE_URL", &other.url),
        ("AZURE_STORAGE_TOKEN", "somebody-else"),
        ("AZURE_SKIP_SIGNATURE", "true"),
    ];
    let outcome = list_tables("az://lake/w", &storage, &variables).await;
    outcome.assert_fails(1, "403");
    assert!(!outcome.stderr.contains("sesame"), "{outcome:?}");
    let is_ours = |(target, authorization): &Seen| target.contains("sesame") && authorization.is_none();
    assert!(!ours.requests().is_empty() && ours.requests().iter().all(is_ours), "{:?}", ours.requests());
    assert_eq!(other.requests(), []);
}

#[tokio::test]
async fn the_server_that_a_catalogs_service_account_names_beats_the_environment() {
    let (ours, other) = (Store::denying().await, Store::denying().await);
    // Without OAuth the client sends a fixed token, and asks nobody for one.
    let account = serde_json::json!({
        "gcs_base_url": ours.url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": "",
    });
    let storage = format!("google_service_account_key = '{account}'");
    list_tables("gs://lake/w", &storage, &[("GOOGLE_BASE_URL", &other.url)]).await.assert_fails(1, "403");
    assert!(!ours.requests().is_empty() && other.requests().is_empty());
}

#[tokio::test]
async fn a_failed_delete_on_azure_does_not_show_the_signature() {
    let store = Store::denying().await;
    let error = store.delete_on_azure().await.unwrap_err();
    assert!(store.requests()[0].0.contains("sesame"));
    assert!(error.kind == ErrorKind::PermissionDenied && !error.message.contains("sesame"), "{error:?}");
}

#[tokio::test]
async fn a_file_that_azure_puts_off_is_sent_again_and_one_that_it_denies_is_not() {
    let batch = |status| (202, format!("--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 {status} So\r\n\r\n\r\n--b--\r\n"));
    let busy = Store::answering(vec![batch(503), batch(500), batch(202)]).await;
    busy.delete_on_azure().await.unwrap();
    assert_eq!(busy.requests().len(), 3);

    let denying = Store::answering(vec![batch(403), batch(202)]).await;
    assert_eq!(denying.delete_on_azure().await.unwrap_err().kind, ErrorKind::PermissionDenied);
    assert_eq!(denying.requests().len(), 1);
}

#[test]
fn a_token_from_a_file_stays_out_of_replies_and_the_log() {
    const TOKEN: &str = "token_from_a_file_0123456789abcdef";
    let lake = Lake::new();
    let file = lake.write("token", format!("{TOKEN}\n"));
    let config = lake.config_file(&format!("[server.tokens.flink]\ntoken_file = '{file}'\naccess = 'read-write'"));
    let sidecar = crate::support::Process::serve(&["--config", &config]);
    // As when a script's variables are mixed up.
    let outcome = sidecar.call(&format!("CALL sys.expire_snapshots('default.{TOKEN}')"), &["--token-file", &file]);
    outcome.assert_fails(1, "default.<hidden>");
    assert!(sidecar.log().contains("default.<hidden>") && !sidecar.log().contains(TOKEN), "{}", sidecar.log());
}
