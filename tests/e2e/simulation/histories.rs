//! Random histories, in which routine expiry must equal the full check and both must equal the oracle.

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{
    lake::{Lake, paths},
    seeds,
};

/// Restores a snapshot, and deletes the tag on which only Java's expiry depends.
pub async fn restore_unprotected(lake: &Lake, id: i64) {
    let expected = lake.live(&lake.json(&format!("snapshot/snapshot-{id}")), &mut Default::default());
    let report = lake.call("rollback_to_as_latest", &format!("snapshot_id => {id}")).await.unwrap();
    assert_eq!(lake.live(&lake.head(), &mut Default::default()), expected);
    let tag = report.details.iter().find(|detail| detail.name == "protective_tag").unwrap();
    lake.remove(&format!("tag/tag-{}", tag.value));
}

#[tokio::test]
async fn routine_expiry_equals_the_full_check_and_leaves_exactly_what_is_needed() {
    let mut freed = 0;
    for seed in seeds(25) {
        let mut random = StdRng::seed_from_u64(seed);
        let longer = if seed % 3 == 0 { "2 h" } else { "1 h" };
        let lake = Lake::empty(json!({"changelog-producer": "input", "changelog.time-retained": longer}));
        for step in 0..30 {
            match random.random_range(0..11) {
                0 => lake.random_tag_change(&mut random),
                1 => restore_unprotected(&lake, lake.random_snapshot(&mut random)).await,
                2 | 3 => {
                    let keep = random.random_range(1..6);
                    let arguments = format!("retain_max => {keep}, retain_min => {keep}");
                    let before = lake.files();
                    let full = lake
                        .call("expire_snapshots", &format!("{arguments}, full_check => true, dry_run => true"))
                        .await
                        .unwrap();
                    assert_eq!(lake.files(), before);
                    let routine = lake.call("expire_snapshots", &arguments).await.unwrap();

                    let context = format!("seed {seed}, step {step}");
                    assert_eq!(paths(&routine), paths(&full), "{context}");
                    assert_eq!(paths(&routine), &before - &lake.files(), "{context}");
                    assert_eq!(lake.leaks(), [].into(), "{context}");
                    lake.assert_whole(&context);
                    freed += routine.deleted.files();
                }
                4 => lake.random_splice(&mut random),
                _ => lake.random_commit(&mut random),
            }
        }
    }
    assert!(freed > 0);
}

/// Far from both ends of a long history, only the search of every delta protects a restored file.
#[tokio::test]
async fn a_restore_deep_in_a_long_history_keeps_its_files() {
    let mut random = StdRng::seed_from_u64(1);
    let lake = Lake::empty(json!({"changelog-producer": "input"}));
    lake.call("expire_snapshots", "").await.unwrap();
    let first = lake.live(&lake.head(), &mut Default::default());
    let mut commit_until_it_is_gone = |least: i64| {
        let is_live = || {
            lake.live(&lake.head(), &mut Default::default())
                .iter()
                .any(|(name, _)| first.iter().any(|file| file.0 == *name))
        };
        while is_live() || lake.ends().1 < least {
            lake.random_commit(&mut random);
        }
        lake.ends().1
    };
    let gone_at = commit_until_it_is_gone(0);
    commit_until_it_is_gone(gone_at + 70);
    restore_unprotected(&lake, 1).await;
    let keep = commit_until_it_is_gone(0) - gone_at + 1;

    lake.call("expire_snapshots", &format!("retain_max => {keep}, retain_min => {keep}")).await.unwrap();
    assert_eq!(lake.ends().0, gone_at);
    lake.assert_whole("after the expiry");
}

/// The proof of descent must not fall back on the full check where a commit only merged manifests.
#[tokio::test]
async fn routine_expiry_across_merged_manifests_reads_none_that_no_commit_changed() {
    let lake = Lake::empty(json!({"changelog-producer": "input"}));
    let untouched = lake.merging_history();
    // Its size and first bytes stay, so only reading its entries would fail.
    let mut bytes = lake.read(&untouched).unwrap().to_vec();
    bytes[4..].fill(0xff);
    lake.write(&untouched, bytes);

    let full = lake.call("expire_snapshots", "retain_max => 3, full_check => true").await;
    assert_eq!(full.err().unwrap().reason, "CORRUPT_METADATA");
    lake.call("expire_snapshots", "retain_max => 3").await.unwrap();
    assert_eq!((lake.ends(), lake.leaks()), ((5, 7), [].into()));
    lake.assert_whole("after the expiry");
}
