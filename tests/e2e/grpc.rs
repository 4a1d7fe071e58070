//! The gRPC services.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use lakeside::api::{CallContext, CallRequest, Cell, ExpireSnapshotsRequest, Row};
use prost_reflect::DescriptorPool;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::support::{EXPIRE, Lake, Sidecar, failure, statement};

fn texts(texts: &[&str]) -> Vec<Row> {
    texts.iter().map(|text| Row { cells: vec![Cell::from(text.to_string())] }).collect()
}

#[tokio::test]
async fn a_typed_request_does_what_its_text_does() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("")).await;
    let preview = sidecar.grpc().call(CallRequest { dry_run: true, ..statement(EXPIRE) }).await.unwrap().into_inner();
    lake.assert_untouched();
    let request = ExpireSnapshotsRequest { table: "default.orders".into(), retain_max: Some(2), ..Default::default() };
    let reply = sidecar.grpc().expire_snapshots(request).await.unwrap().into_inner();
    assert_eq!((&reply.rows, &reply.deleted_by_kind), (&texts(&["10"]), &preview.deleted_by_kind));
    lake.assert_expired();
}

#[tokio::test]
async fn errors_have_a_code_and_a_reason() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("")).await;
    for (text, code, reason) in [
        ("DROP TABLE t", Code::InvalidArgument, "SYNTAX_ERROR"),
        ("CALL sys.compact('default.orders')", Code::InvalidArgument, "UNKNOWN_PROCEDURE"),
        ("CALL sys.purge_files('default.none')", Code::NotFound, "TABLE_NOT_FOUND"),
        ("CALL other.sys.purge_files('default.orders')", Code::NotFound, "CATALOG_NOT_FOUND"),
        ("CALL sys.purge_files('default.a/b')", Code::InvalidArgument, "INVALID_ARGUMENT"),
        (
            "CALL sys.purge_files('default.orders', expected_snapshot_id => 1)",
            Code::FailedPrecondition,
            "SNAPSHOT_MISMATCH",
        ),
    ] {
        assert_eq!(failure(sidecar.call(text).await), (code, reason.into()), "{text}");
    }
    let empty = sidecar.grpc().expire_snapshots(ExpireSnapshotsRequest::default()).await;
    assert_eq!(failure(empty).0, Code::InvalidArgument);
    lake.assert_untouched();
}

#[tokio::test]
async fn a_call_meant_for_another_lake_is_refused() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("")).await;
    let call = async |text: &str, location: &str, kind: &str| {
        let context = CallContext {
            expected_location: location.into(),
            expected_catalog_type: kind.into(),
            ..Default::default()
        };
        sidecar.grpc().call(CallRequest { context: Some(context), ..statement(text) }).await
    };
    let table = format!("file:{}", lake.table("orders").display());
    for elsewhere in [&lake.path, &format!("{table}2"), "/staging/default.db/orders"] {
        assert_eq!(failure(call(EXPIRE, elsewhere, "").await).1, "LOCATION_MISMATCH");
    }
    for kind in ["iceberg", "paimon:hive", "paimon:glue"] {
        assert_eq!(failure(call(EXPIRE, &table, kind).await).1, "CATALOG_TYPE_MISMATCH");
    }
    let all_tables = "CALL sys.remove_orphan_files('default.*')";
    for elsewhere in ["/staging", lake.path.rsplit_once('/').unwrap().0] {
        assert_eq!(failure(call(all_tables, elsewhere, "").await).1, "LOCATION_MISMATCH");
    }
    call(all_tables, &lake.path, "paimon").await.unwrap();
    lake.assert_untouched();
    call(EXPIRE, &table, "paimon:filesystem").await.unwrap();
    lake.assert_expired();
}

fn leave_orphan(lake: &Lake, table: &str, content: &str) {
    let file = lake.write(&format!("warehouse/default.db/{table}/manifest/manifest-orphan"), content);
    File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3 * 86_400)).unwrap();
}

#[tokio::test]
async fn orphan_removal_sums_over_a_database() {
    let lake = Lake::new();
    leave_orphan(&lake, "accounts", "abc");
    leave_orphan(&lake, "orders", "defg");
    let reply = Sidecar::start(lake.config("")).await.call("CALL sys.remove_orphan_files('default.*')").await.unwrap();
    assert_eq!((reply.rows, reply.deleted_files, reply.deleted_bytes), (texts(&["2", "7"]), 2, 7));
    lake.assert_untouched();
}

#[tokio::test]
async fn one_damaged_table_stops_a_database_before_any_change() {
    let lake = Lake::new();
    leave_orphan(&lake, "accounts", "abc");
    lake.write("warehouse/default.db/orders/snapshot/snapshot-12", "{");
    let before = lake.contents();
    let sidecar = Sidecar::start(lake.config("")).await;
    let status = sidecar.call("CALL sys.remove_orphan_files('default.*')").await.unwrap_err();
    assert!(status.message().contains("default.orders") && status.message().contains("No table was changed"));
    assert!(lake.contents() == before);
}

#[tokio::test]
async fn a_huge_error_arrives_and_a_huge_request_is_refused() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("[limits]\nmax_message_bytes = 200000")).await;
    let misnamed = |length| format!("CALL sys.purge_files('default.orders', {} => 1)", "é".repeat(length));
    let status = sidecar.call(&misnamed(50_000)).await.unwrap_err();
    assert!(
        status.message().contains("there is no argument") && status.message().ends_with("purge_files(table STRING)")
    );
    let status = sidecar.call(&misnamed(150_000)).await.unwrap_err();
    assert!(status.code() == Code::OutOfRange && status.message().contains("200000"), "{status}");
}

#[tokio::test]
async fn health_covers_the_server_and_its_services() {
    let sidecar = Sidecar::start(Default::default()).await;
    for service in ["", "lakeside.v1.Lakeside", "arrow.flight.protocol.FlightService"] {
        let reply =
            HealthClient::new(sidecar.channel.clone()).check(HealthCheckRequest { service: service.into() }).await;
        assert_eq!(reply.unwrap().get_ref().status(), ServingStatus::Serving);
    }
}

macro_rules! reflection_keeps_our_options {
    ($test:ident, $version:ident) => {
        #[tokio::test]
        async fn $test() {
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
            };
            let sidecar = Sidecar::start(Default::default()).await;
            let ask = |file: prost_reflect::FileDescriptor| ServerReflectionRequest {
                message_request: Some(MessageRequest::FileByFilename(file.name().to_owned())),
                ..Default::default()
            };
            let requests: Vec<_> = lakeside::api::descriptors().unwrap().files().map(ask).collect();
            let mut client = ServerReflectionClient::new(sidecar.channel.clone());
            let mut replies = client.server_reflection_info(stream::iter(requests)).await.unwrap().into_inner();
            let mut pool = DescriptorPool::new();
            while let Some(reply) = replies.next().await {
                let Some(MessageResponse::FileDescriptorResponse(files)) = reply.unwrap().message_response else {
                    panic!("not a file");
                };
                pool.decode_file_descriptor_proto(files.file_descriptor_proto[0].as_slice()).unwrap();
            }
            let service = pool.get_service_by_name("lakeside.v1.Lakeside").unwrap();
            let method = service.methods().find(|method| method.name() == "PurgeFiles").unwrap();
            assert_eq!(
                serde_json::to_value(method.options()).unwrap()["[lakeside.v1.procedure]"]["name"],
                "purge_files"
            );
        }
    };
}

reflection_keeps_our_options!(reflection_keeps_our_options, v1);
reflection_keeps_our_options!(alpha_reflection_keeps_our_options, v1alpha);
