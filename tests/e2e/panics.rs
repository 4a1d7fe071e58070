//! A call that panics.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use lakeside::storage::{Observer, observe};
use serde_json::Value;
use tonic::Code;

use crate::support::{EXPIRE, Lake, Sidecar, failure, log};

/// The procedure and outcome of each audit line since the last look.
fn audited() -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    log::audited("panicking").iter().map(|line| text(&line["procedure"]) + " " + &text(&line["outcome"])).collect()
}

/// Once armed, it panics at the next write.
#[derive(Debug, Default)]
struct Trap(AtomicBool);

#[async_trait]
impl Observer for Trap {
    async fn begin(&self, operation: &'static str) {
        assert!(!(operation == "put" && self.0.swap(false, Ordering::SeqCst)), "a planted panic");
    }
}

#[tokio::test]
async fn it_is_audited_and_counted_and_gives_back_its_slot_and_its_turn() {
    let (lake, trap) = (Lake::keeping_two_orders(), Arc::new(Trap::default()));
    let config = log::capture(lake.config("[limits]\nmax_concurrent_calls = 1"), "panicking");
    let sidecar = Sidecar::with(config, &[observe(trap.clone())]).await;

    trap.0.store(true, Ordering::SeqCst);
    assert_eq!(failure(sidecar.send(EXPIRE, "id").await.unwrap()), (Code::Internal, "INTERNAL".into()));
    assert_eq!(audited(), ["expire_snapshots INTERNAL"]);
    let counted = r#"calls_total{procedure="expire_snapshots",dry_run="false",outcome="INTERNAL"} 1"#;
    assert!(sidecar.engine.metrics().unwrap().contains(counted));
    assert!(sidecar.engine.operations().list(true)[0].error.contains("a planted panic"));

    // In a run over many tables, it fails only its own.
    trap.0.store(true, Ordering::SeqCst);
    let reply = sidecar.call("CALL sys.maintain('default.orders')").await.unwrap();
    assert!(format!("{:?}", reply.rows).contains("a planted panic"), "{reply:?}");
    assert_eq!(audited(), ["expire_snapshots INTERNAL", "maintain FAILED"]);

    sidecar.send(EXPIRE, "id").await.unwrap().unwrap();
    lake.assert_expired();
}
