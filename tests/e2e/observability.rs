//! Metrics, the log and its audit lines.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::support::{EXPIRE, Lake, Process, eventually};

fn scrape(address: &str) -> String {
    let (mut connection, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn metrics_count_what_was_done_and_what_remains() {
    let lake = Lake::new();
    let mut sidecar = Process::serve(&["--warehouse", &lake.path, "--metrics-listen", "127.0.0.1:0"]);
    let limited = "CALL sys.expire_snapshots('default.orders', 2, max_deletes => 7, request_id => 'once')";
    sidecar.call(limited, &["--dry-run"]).json();
    let reply = sidecar.call(limited, &[]).json();
    sidecar.call(limited, &[]).json();
    sidecar.call("CALL sys.purge_files('default.none')", &[]).assert_fails(1, "does not exist");

    let text = scrape(&sidecar.announced("metrics on "));
    let sum = |prefix: &str| -> f64 {
        let samples = text.lines().filter(|line| line.starts_with(&format!("lakeside_{prefix}")));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    assert_eq!(sum(r#"calls_total{procedure="expire_snapshots",dry_run="false",outcome="OK"}"#), 2.0, "{text}");
    assert_eq!(sum(r#"calls_total{procedure="purge_files",dry_run="false",outcome="TABLE_NOT_FOUND"}"#), 1.0);
    assert_eq!(sum("call_duration_seconds_count"), 4.0);
    assert_eq!(Some(sum("deleted_files_total")), reply["deleted_files"].as_f64());
    assert_eq!(Some(sum("deleted_bytes_total")), reply["deleted_bytes"].as_f64());
    assert_eq!(sum(r#"table_backlog{catalog="default",table="default.orders",procedure="expire_snapshots"}"#), 3.0);
    assert!(sum("table_last_success_timestamp_seconds") > 1e9 && !text.contains("default.none"));
    for operation in ["get", "put", "list", "delete"] {
        assert!(sum(&format!("storage_requests_total{{operation=\"{operation}\"}}")) > 0.0, "{operation}");
    }
}

#[test]
fn each_destructive_call_has_one_audit_line_whatever_the_level() {
    let lake = Lake::new();
    let token = lake.write("token", "0123456789abcdef\n");
    let settings = format!(
        "denied_procedures = ['purge_files']\n[log]\nformat = 'json'\nlevel = 'error'\n\
         [server.tokens.nightly]\ntoken_file = '{token}'\naccess = 'read-write'"
    );
    let sidecar = Process::serve(&["--config", &lake.config_file(&settings)]);
    let flags = ["--token-file", &token, "--request-id", "r1"];
    sidecar.call(EXPIRE, &[&flags[..], &["--dry-run"]].concat()).json();
    let reply = sidecar.call(EXPIRE, &flags).json();
    sidecar.call(EXPIRE, &flags).json();
    sidecar.call("CALL sys.purge_files('default.orders')", &flags[..2]).assert_fails(1, "denied_procedures");

    let lines: Vec<Value> = sidecar.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let outcomes: Vec<_> = lines.iter().map(|line| &line["outcome"]).collect();
    assert_eq!(outcomes, ["OK", "REPLAYED", "PROCEDURE_DENIED"]);
    let expected = json!({
        "target": "lakeside::audit", "caller": "nightly", "catalog": "lake", "table": "default.orders",
        "procedure": "expire_snapshots", "request_id": "r1", "deleted_files": reply["deleted_files"],
        "arguments": r#"{"table":"default.orders","retain_max":2}"#,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&lines[0][field], value, "{field}");
    }
}

#[tokio::test]
async fn a_table_that_a_schedule_cannot_open_is_audited_counted_and_logged() {
    let lake = Lake::keeping_two_orders();
    lake.write("warehouse/default.db/legacy/schema/schema-0", "{");
    let settings =
        "[log]\nformat = 'json'\n[schedules.nightly]\ntables = 'default.orders,default.legacy'\nevery = '1 d'";
    let mut sidecar = Process::serve(&["--config", &lake.config_file(settings), "--metrics-listen", "127.0.0.1:0"]);
    let address = sidecar.announced("metrics on ");
    eventually(async || scrape(&address).contains(r#"{procedure="maintain",dry_run="false",outcome="FAILED"} 1"#))
        .await;
    lake.assert_expired();

    let counted = r#"table_failures_total{catalog="lake",table="default.legacy",reason="CORRUPT_METADATA"} 1"#;
    assert!(scrape(&address).contains(counted), "{}", scrape(&address));
    let lines: Vec<Value> = sidecar.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let audited = |table: &str| lines.iter().find(|line| line["table"] == table).unwrap();
    let (table, run) = (audited("default.legacy"), audited("default.orders,default.legacy"));
    assert_eq!(
        [&table["caller"], &table["outcome"], &run["outcome"]],
        ["schedule:nightly", "CORRUPT_METADATA", "FAILED"]
    );
    assert_eq!(run["error"], "1 of 2 tables failed: default.legacy");
    let warning = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert_eq!(warning["span"]["table"], "default.legacy");
    assert!(run["operation_id"].is_string() && warning["span"]["operation_id"] == run["operation_id"]);
    assert!([&table["error"], &warning["message"]].iter().all(|text| text.as_str().unwrap().contains("schema-0")));
}
