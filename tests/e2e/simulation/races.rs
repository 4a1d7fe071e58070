//! Seeded schedules of two sidecars, a writer, and an outside process that makes tags and branches.

use lakeside::{ErrorKind, Result, report::Report};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{
    lake::Lake,
    seeds,
    store::{Script, pass},
};

/// Losing a race is allowed; any other failure is not.
fn is_done(outcome: Result<Report>, context: &str) -> bool {
    let declared = [ErrorKind::Aborted, ErrorKind::NotFound];
    let lost = |error: &lakeside::Error| declared.contains(&error.kind) || error.reason == "FILES_GONE";
    assert!(outcome.as_ref().err().is_none_or(lost), "{context}: {:?}", outcome.err());
    outcome.is_ok()
}

/// Returns how many of the sidecars' calls succeeded. The store checks every delete as it happens.
async fn run_schedule(start: &Lake, seed: u64) -> usize {
    let (lake, context) = (start.copy(), format!("seed {seed}"));
    let mut random = StdRng::seed_from_u64(seed);
    let mut fork = || StdRng::from_rng(&mut random);
    // Java's expiry loses restored files by itself, so a schedule has one or the other.
    let (writer_expires, restores) = (seed.is_multiple_of(3), seed % 3 == 1);

    let sidecar = async |mut random: StdRng, restores: bool| {
        pass(random.random_range(0..100)).await;
        let (procedure, arguments) = match restores {
            true => ("rollback_to_as_latest", format!("snapshot_id => {}", lake.random_snapshot(&mut random))),
            false => ("expire_snapshots", format!("retain_max => {}, retain_min => 1", random.random_range(1..5))),
        };
        let arguments = if restores { arguments } else { format!("{arguments}, older_than => '1970-01-01'") };
        let sidecar = lake.sidecar(Script { delays: Some(random), ..Script::default() });
        is_done(sidecar.call(procedure, &arguments).await, &context)
    };
    let writer = async |mut random: StdRng| {
        for _ in 0..2 {
            pass(random.random_range(0..150)).await;
            lake.random_commit(&mut random);
            if writer_expires {
                lake.expire_like_java(random.random_range(1..6)).await;
            }
        }
    };
    let outsider = async |mut random: StdRng| {
        for _ in 0..3 {
            pass(random.random_range(0..120)).await;
            lake.random_tag_change(&mut random);
        }
    };
    let (first, second, (), ()) =
        tokio::join!(sidecar(fork(), false), sidecar(fork(), restores), writer(fork()), outsider(fork()));

    lake.assert_whole(&context);
    lake.call("expire_snapshots", "retain_max => 1").await.unwrap();
    lake.assert_whole(&context);
    assert_eq!((lake.leaks(), lake.files_in("_lakeside/pending")), Default::default(), "{context}");
    usize::from(first) + usize::from(second)
}

async fn run_share(share: u64) {
    const SCHEDULES_PER_TABLE: usize = 20;
    let seeds: Vec<u64> = seeds(240).filter(|seed| seed % 2 == share).collect();
    let mut succeeded = 0;
    for batch in seeds.chunks(SCHEDULES_PER_TABLE) {
        let (start, mut random) =
            (Lake::empty(json!({"changelog-producer": "input"})), StdRng::seed_from_u64(batch[0]));
        start.write("snapshot/EARLIEST", "1");
        (0..5).for_each(|_| start.random_commit(&mut random));
        start.random_tag_change(&mut random);
        for seed in batch {
            succeeded += run_schedule(&start, *seed).await;
        }
    }
    assert!(succeeded > seeds.len() * 3 / 2, "only {succeeded} of {} calls succeeded", 2 * seeds.len());
}

#[tokio::test]
async fn even_schedules_lose_and_leak_nothing() {
    run_share(0).await;
}

#[tokio::test]
async fn odd_schedules_lose_and_leak_nothing() {
    run_share(1).await;
}
