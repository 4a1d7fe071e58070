//! `rename_tag` takes several requests, and no mix of repeats, crashes and other renames may lose the tag.

use futures::future::join_all;
use lakeside::{ErrorKind, Result, report::Report};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    holds::let_holds_lapse,
    lake::{Lake, Sidecar},
    seeds,
    store::{Fault, Script, pass},
};

/// `orders`, whose only tag is `a`.
fn tagged() -> Lake {
    let lake = Lake::of_fixture("orders");
    lake.write("tag/tag-a", lake.read("tag/tag-audit").unwrap());
    lake.remove("tag/tag-audit");
    lake
}

fn names(lake: &Lake) -> String {
    lake.files_in("tag").iter().map(|path| path.trim_start_matches("tag/tag-")).collect()
}

async fn rename_by(sidecar: &Sidecar, from: &str, to: &str) -> Result<Report> {
    sidecar.call("rename_tag", &format!("tagName => '{from}', targetTagName => '{to}'")).await
}

async fn rename(lake: &Lake, from: &str, to: &str) -> Result<(), &'static str> {
    rename_by(&lake.sidecar(Script::default()), from, to).await.map(drop).map_err(|error| error.reason)
}

async fn requests_of_a_rename(start: &Lake) -> usize {
    let sidecar = start.copy().sidecar(Script::default());
    rename_by(&sidecar, "a", "b").await.unwrap();
    sidecar.script().requests.len()
}

async fn crashed_at(start: &Lake, number: usize) -> Lake {
    let lake = start.copy();
    let _ =
        rename_by(&lake.sidecar(Script { fault: Some((number, Fault::Crash)), ..Script::default() }), "a", "b").await;
    lake
}

#[tokio::test]
async fn a_repeat_finishes_at_once_or_much_later_and_the_old_name_waits_for_the_first_attempt() {
    let (start, mut left_both) = (tagged(), 0);
    for number in 0..requests_of_a_rename(&start).await {
        let lake = crashed_at(&start, number).await;
        if names(&lake) == "ab" {
            left_both += 1;
            assert_eq!(rename(&lake, "b", "a").await, Err("TAG_EXISTS"));
            let later = lake.copy();
            let_holds_lapse(&later);
            assert_eq!((rename(&later, "a", "b").await, rename(&later, "b", "a").await), (Ok(()), Ok(())));
        }
        let was_held = !lake.files_in("_lakeside/pending").is_empty();
        assert_eq!((rename(&lake, "a", "b").await, names(&lake)), (Ok(()), "b".to_owned()), "request {number}");
        if was_held {
            assert_eq!(rename(&lake, "b", "a").await, Err("CONFLICT"));
            assert_eq!(lake.call("create_tag", "tag => 'a'").await.err().unwrap().reason, "CONFLICT");
            let_holds_lapse(&lake);
        }
        assert_eq!((rename(&lake, "b", "a").await, names(&lake)), (Ok(()), "a".to_owned()), "request {number}");
    }
    assert!(left_both > 0);
}

#[tokio::test]
async fn a_tag_that_was_made_separately_is_never_taken_for_the_copy() {
    let start = tagged();
    let json = start.read("tag/tag-a").unwrap();
    for number in 0..requests_of_a_rename(&start).await {
        // Either name is made again with the very bytes of the first, as Java would.
        let lake = crashed_at(&start, number).await;
        lake.write(if names(&lake) == "a" { "tag/tag-b" } else { "tag/tag-a" }, json.clone());
        assert_eq!((rename(&lake, "a", "b").await, names(&lake)), (Err("TAG_EXISTS"), "ab".to_owned()), "{number}");
    }
}

/// The first attempt stalls before each of its requests in turn, while other calls run to their ends.
#[tokio::test]
async fn an_attempt_that_was_only_slow_loses_nothing() {
    let start = tagged();
    let others: [&[_]; 5] = [
        &[("a", "b")],
        &[("b", "a")],
        &[("a", "b"), ("b", "a")],
        &[("a", "b"), ("b", "c"), ("c", "a")],
        &[("a", "c"), ("c", "b")],
    ];
    for number in 0..requests_of_a_rename(&start).await {
        for calls in others {
            let lake = start.copy();
            let slow = lake.sidecar(Script { stalled: Some(number), ..Script::default() });
            let meanwhile = async {
                while slow.script().requests.len() <= number {
                    pass(1).await;
                }
                for (from, to) in calls {
                    let _ = rename(&lake, from, to).await;
                }
                slow.script().stalled = None;
            };
            let _ = tokio::join!(rename_by(&slow, "a", "b"), meanwhile);
            let left = names(&lake);
            assert!(!left.is_empty() && (left == "b" || calls != [("a", "b")]), "{number}, {calls:?}: {left:?}");
        }
    }
}

#[tokio::test]
async fn a_copy_is_withdrawn_if_java_deleted_the_tag_before_it_was_written() {
    let (lake, clean) = (tagged(), tagged().sidecar(Script::default()));
    rename_by(&clean, "a", "b").await.unwrap();
    let number = clean.script().requests.iter().position(|request| *request == super::store::Request::Create).unwrap();
    let slow = lake.sidecar(Script { stalled: Some(number), ..Script::default() });
    let java = async {
        while slow.script().requests.len() <= number {
            pass(1).await;
        }
        lake.remove("tag/tag-a");
        slow.script().stalled = None;
    };
    let (outcome, ()) = tokio::join!(rename_by(&slow, "a", "b"), java);
    assert_eq!((outcome.err().unwrap().reason, names(&lake)), ("TAG_NOT_FOUND", String::new()));
}

#[tokio::test]
async fn seeded_renames_with_crashes_always_leave_a_name() {
    let (start, mut done) = (tagged(), 0);
    for seed in seeds(60) {
        let (lake, mut random) = (start.copy(), StdRng::seed_from_u64(seed));
        let user = async |mut random: StdRng| {
            let mut done = 0;
            for _ in 0..4 {
                let mut pair = ["a", "b", "c"];
                pair[..2 + seed as usize % 2].shuffle(&mut random);
                let fault = random.random_bool(0.1).then(|| (random.random_range(8..24), Fault::Crash));
                let delays = Some(StdRng::from_rng(&mut random));
                let sidecar = lake.sidecar(Script { fault, delays, ..Script::default() });
                match rename_by(&sidecar, pair[0], pair[1]).await {
                    Ok(_) => done += 1,
                    Err(error) => {
                        let lost = [ErrorKind::Aborted, ErrorKind::NotFound, ErrorKind::AlreadyExists];
                        assert!(lost.contains(&error.kind) || fault.is_some(), "seed {seed}: {error}");
                    }
                }
            }
            done
        };
        let watcher = async {
            while !names(&lake).is_empty() {
                pass(1).await;
            }
        };
        tokio::select! {
            biased;
            () = watcher => panic!("seed {seed} lost the tag"),
            counts = join_all([(); 4].map(|()| user(StdRng::from_rng(&mut random)))) => done += counts.iter().sum::<u64>(),
        }
        assert_ne!(names(&lake), "", "seed {seed}");
    }
    assert!(done > seeds(60).end, "only {done} renames succeeded");
}
