//! Tokens, TLS, what a catalog forbids, and text that comes from outside.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::Arc,
};

use arrow_flight::FlightDescriptor;
use async_trait::async_trait;
use lakeside::{
    api::{CallRequest, CancelOperationRequest, ListOperationsRequest, PurgeFilesRequest},
    storage::{Observer, observe},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic::{Code, Request};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::support::{EXPIRE, Lake, Outcome, Process, ROLLBACK, Sidecar, failure, lakeside, run, statement};

const READER: &str = "reader-0123456789";
const WRITER: &str = "writer-0123456789";

fn tokens() -> String {
    format!(
        "[server.tokens.viewer]\ntoken = '{READER}'\n[server.tokens.job]\ntoken = '{WRITER}'\naccess = 'read-write'"
    )
}

fn signed<T>(token: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

#[tokio::test]
async fn without_a_valid_token_only_health_answers() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config(&tokens())).await;
    let refused = (Code::Unauthenticated, "UNAUTHENTICATED".to_owned());
    assert_eq!(failure(sidecar.call(EXPIRE).await), refused);
    assert_eq!(failure(sidecar.grpc().call(signed("writer-012345678", statement(EXPIRE))).await), refused);
    assert_eq!(failure(sidecar.operations().list_operations(ListOperationsRequest::default()).await), refused);

    let mut reader = sidecar.flight();
    reader.add_header("authorization", &format!("Bearer {READER}")).unwrap();
    let ticket =
        reader.get_flight_info(FlightDescriptor::new_cmd(EXPIRE)).await.unwrap().endpoint.remove(0).ticket.unwrap();
    reader.do_get(ticket.clone()).await.unwrap();
    assert_eq!(failure(sidecar.flight().do_get(ticket).await), refused);
    assert_eq!(failure(sidecar.flight().get_flight_info(FlightDescriptor::new_cmd(EXPIRE)).await), refused);
    HealthClient::new(sidecar.channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    lake.assert_untouched();
}

#[tokio::test]
async fn a_read_only_token_can_only_look() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config(&tokens())).await;
    let denied = (Code::PermissionDenied, "READ_ONLY_TOKEN".to_owned());
    let purge = PurgeFilesRequest { table: "default.orders".into(), ..Default::default() };
    assert_eq!(failure(sidecar.grpc().purge_files(signed(READER, purge)).await), denied);
    assert_eq!(failure(sidecar.grpc().call(signed(READER, statement(EXPIRE))).await), denied);
    let cancel = CancelOperationRequest { id: "any".into() };
    assert_eq!(failure(sidecar.operations().cancel_operation(signed(READER, cancel)).await), denied);
    sidecar.grpc().call(signed(READER, CallRequest { dry_run: true, ..statement(EXPIRE) })).await.unwrap();
    lake.assert_untouched();
    sidecar.grpc().call(signed(WRITER, statement(EXPIRE))).await.unwrap();
    lake.assert_expired();
}

#[test]
fn a_token_from_a_variable_guards_a_plain_warehouse_and_stays_out_of_the_log() {
    let lake = Lake::new();
    let mut serve = lakeside(&["serve", "--listen", "127.0.0.1:0", "--warehouse", &lake.path, "--log-level", "trace"]);
    let sidecar = Process::start(serve.env("LAKESIDE__SERVER__TOKENS__VIEWER__TOKEN", READER));
    let list =
        |token| Outcome::of(lakeside(&["list", "--server", &sidecar.address, "tables"]).env("LAKESIDE_TOKEN", token));
    list(WRITER).assert_fails(1, "not valid");
    assert!(list(READER).text().contains("orders"));
    assert!(sidecar.log().contains("refused a request") && !sidecar.log().contains("0123456789"));
}

#[test]
fn a_catalog_can_forbid_all_changes_or_some() {
    let lake = Lake::new();
    let call =
        |settings: &str, words: &[&str]| run(&[&["call", "--config", &lake.config_file(settings)], words].concat());
    call("read_only = true", &[EXPIRE]).assert_fails(1, "read_only");
    call("read_only = true", &[EXPIRE, "--dry-run"]).text();
    call("denied_procedures = ['rollback_to']", &[ROLLBACK]).assert_fails(1, "denied_procedures");
    call("denied_procedures = ['rollback']", &[ROLLBACK]).assert_fails(1, "did you mean `rollback_to`?");
    lake.assert_untouched();
    call("denied_procedures = ['rollback_to']", &[EXPIRE]).text();
    lake.assert_expired();
}

#[derive(Debug)]
struct OnlyReads;

#[async_trait]
impl Observer for OnlyReads {
    async fn begin(&self, operation: &'static str) {
        assert!(["get", "head", "list"].contains(&operation), "a dry run asked storage to {operation}");
    }
}

#[tokio::test]
async fn dry_runs_need_no_right_to_write() {
    let lake = Lake::new();
    let sidecar = Sidecar::with(lake.config(""), &[observe(Arc::new(OnlyReads))]).await;
    for text in [
        EXPIRE,
        ROLLBACK,
        "CALL sys.expire_changelogs('default.accounts', true)",
        "CALL sys.expire_partitions('default.orders', '1 d', 'yyyy-MM-dd')",
        "CALL sys.rollback_to_as_latest('default.orders', 'audit')",
        "CALL sys.purge_files('default.branched')",
        "CALL sys.remove_orphan_files('default.*')",
    ] {
        let request = CallRequest { dry_run: true, request_id: "id".into(), ..statement(text) };
        assert!(sidecar.grpc().call(request).await.unwrap().get_ref().dry_run);
    }
}

/// Writes a new authority's certificate, and a certificate and key that it signed for loopback.
fn certificates(lake: &Lake, name: &str) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    [("ca", authority.pem()), ("pem", certificate.pem()), ("key", key.serialize_pem())]
        .map(|(ending, content)| lake.write(&format!("{name}.{ending}"), content))
}

#[test]
fn tls_proves_the_sidecar_and_mutual_tls_the_client() {
    let lake = Lake::new();
    let ([authority, certificate, key], client) = (certificates(&lake, "server"), certificates(&lake, "client"));
    let tls = format!("[server.tls]\ncertificate = '{certificate}'\nkey = '{key}'\n");
    let list = |sidecar: &Process, flags: &[&str]| {
        run(&[&["list", "tables", "--server", &format!("https://{}", sidecar.address)], flags].concat())
    };
    let trust = ["--ca-certificate", &authority];

    let sidecar = Process::serve(&["--config", &lake.config_file(&tls)]);
    assert!(list(&sidecar, &trust).text().contains("orders"));
    list(&sidecar, &["--ca-certificate", &client[0]]).assert_fails(1, "certificate");
    sidecar.call(EXPIRE, &[]).assert_fails(1, "TLS");

    let sidecar = Process::serve(&["--config", &lake.config_file(&format!("{tls}client_ca = '{}'", client[0]))]);
    let present = |certificate, key| [&trust[..], &["--client-certificate", certificate, "--client-key", key]].concat();
    assert!(list(&sidecar, &present(&client[1], &client[2])).text().contains("orders"));
    list(&sidecar, &trust).assert_fails(1, &sidecar.address);
    list(&sidecar, &present(&certificate, &key)).assert_fails(1, &sidecar.address);

    let mismatched = lake.config_file(&tls.replace(&key, &client[2]));
    run(&["serve", "--listen", "127.0.0.1:0", "--config", &mismatched]).assert_fails(1, "[server.tls]");
    lake.assert_untouched();
}

#[test]
fn outside_text_cannot_forge_a_log_line_or_drive_the_terminal() {
    const FORGERY: &str = "x\n2026-01-01 INFO forged \u{1b}[2J\u{9b}\u{202e}";
    let is_plain = |text: &str| text.contains("forged") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']);
    let lake = Lake::new();
    let mut snapshot: serde_json::Value =
        serde_json::from_slice(&lake.contents()["default.db/orders/snapshot/snapshot-12"]).unwrap();
    snapshot["commitUser"] = FORGERY.into();
    lake.write("warehouse/default.db/orders/snapshot/snapshot-12", snapshot.to_string());
    for format in ["table", "json"] {
        assert!(is_plain(
            run(&["list", "--warehouse", &lake.path, "-o", format, "snapshots", "default.orders"]).text()
        ));
    }
    for format in ["text", "json"] {
        let sidecar = Process::serve(&["--warehouse", &lake.path, "--log-format", format, "--log-level", "warn"]);
        let outcome = sidecar.call(&format!("CALL sys.purge_files('default.{FORGERY}')"), &["--request-id", FORGERY]);
        assert!(is_plain(&outcome.stderr) && outcome.stderr.lines().count() == 1, "{outcome:?}");
        assert!(is_plain(&sidecar.log()) && sidecar.log().lines().count() == 1, "{}", sidecar.log());
    }
}

#[test]
fn a_secret_that_storage_repeats_is_hidden() {
    const SECRET: &str = "session-token-0123456789";
    let store = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = format!(
        "[catalogs.lake]\nwarehouse = 's3://bucket/w'\n[catalogs.lake.storage]\naws_endpoint = 'http://{}'\n\
         aws_allow_http = true\naws_access_key_id = 'id'\naws_secret_access_key = 'key'\naws_session_token = '{SECRET}'",
        store.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut connection in store.incoming().flatten() {
            let _ = connection.read(&mut [0; 8192]);
            let _ = write!(connection, "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nbad token {SECRET}");
        }
    });
    let lake = Lake::new();
    let sidecar = Process::serve(&["--config", &lake.write("s3.toml", settings)]);
    sidecar.call(EXPIRE, &[]).assert_fails(1, "bad token <hidden>");
    assert!(sidecar.log().contains("bad token") && !sidecar.log().contains(SECRET));
}
