//! The command line, as a user runs it.

use std::{collections::BTreeSet, fs::File, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{EXPIRE, Lake, Outcome, Process, lakeside, run};

fn column(listing: &Value, name: &str) -> Vec<Value> {
    let index = listing["columns"].as_array().unwrap().iter().position(|column| column == name).unwrap();
    listing["rows"].as_array().unwrap().iter().map(|row| row[index].clone()).collect()
}

#[test]
fn every_kind_of_target_gives_the_same_result() {
    let lakes = [Lake::new(), Lake::new(), Lake::new()];
    let sidecar = Process::serve(&["--warehouse", &lakes[2].path]);
    let replies = [
        lakes[0].call(EXPIRE, &[]),
        run(&["call", "--config", &lakes[1].config_file(""), "--output", "json", EXPIRE]),
        sidecar.call(EXPIRE, &[]),
    ];
    for (lake, reply) in lakes.iter().zip(replies.iter().map(Outcome::json)) {
        assert_eq!((&reply["columns"], &reply["rows"]), (&json!(["result"]), &json!([["10"]])));
        assert_eq!(reply["deleted_by_kind"]["snapshot"]["files"], 10);
        assert_eq!(reply["deleted_bytes"], replies[0].json()["deleted_bytes"]);
        lake.assert_expired();
    }
}

#[test]
fn a_preview_names_exactly_what_the_call_then_deletes() {
    let lake = Lake::new();
    let before = lake.contents();
    let preview = lake.call(EXPIRE, &["--dry-run"]).json();
    let candidates = lake.call(EXPIRE, &["--candidates"]).json();
    assert_eq!(
        Process::serve(&["--warehouse", &lake.path]).call(EXPIRE, &["--candidates"]).json()["rows"],
        candidates["rows"]
    );
    lake.assert_untouched();

    lake.call(EXPIRE, &["--expected-snapshot-id", "11"]).assert_fails(1, "it is 12");
    let reply = lake.call(EXPIRE, &["--expected-snapshot-id", &preview["snapshot_id"].to_string()]).json();
    let after = lake.contents();
    let gone: Vec<_> = before.iter().filter(|(name, _)| !after.contains_key(*name)).collect();
    let paths: BTreeSet<_> = column(&candidates, "path").iter().map(|path| path.as_str().unwrap().to_owned()).collect();
    assert_eq!(paths, gone.iter().map(|(name, _)| format!("{}/{name}", lake.path)).collect());
    for figures in [&preview, &candidates, &reply] {
        assert_eq!(figures["deleted_files"], gone.len());
        assert_eq!(figures["deleted_bytes"], gone.iter().map(|(_, bytes)| bytes.len()).sum::<usize>());
    }
    assert_eq!((&preview["dry_run"], &reply["dry_run"]), (&json!(true), &json!(false)));
}

#[test]
fn a_statement_comes_from_an_argument_a_file_or_standard_input() {
    let lake = Lake::new();
    let text = format!("-- nightly\r\n{EXPIRE};\r\n");
    let file = lake.write("call.sql", format!("\u{feff}{text}"));
    for source in [vec![text.as_str()], vec!["--file", &file], vec!["-"]] {
        let mut command = lakeside(&[&["call", "--warehouse", &lake.path, "--dry-run"], &source[..]].concat());
        let outcome = Outcome::of(command.stdin(File::open(&file).unwrap()));
        assert!(outcome.text().contains("| 10 ") && outcome.text().contains("Dry run"), "{outcome:?}");
    }
    lake.assert_untouched();
}

#[test]
fn listings_are_the_same_locally_and_from_a_sidecar() {
    let lake = Lake::new();
    let sidecar = Process::serve(&["--warehouse", &lake.path]);
    let list = |words: &[&str]| {
        let [local, remote] = [["--warehouse", &lake.path], ["--server", &sidecar.address]]
            .map(|target| run(&[&["list", "--output", "json"], &target[..], words].concat()).json());
        assert_eq!(local, remote);
        local
    };
    assert_eq!(column(&list(&["tables"]), "table"), ["accounts", "branched", "legacy", "orders"]);
    assert_eq!(list(&["tables", "default"]), list(&["tables"]));
    assert_eq!(column(&list(&["snapshots", "default.branched$branch_dev"]), "snapshot_id"), [2, 3, 4]);
    assert_ne!(list(&["snapshots", "default.legacy", "--time-zone", "-08:00"]), list(&["snapshots", "default.legacy"]));
    for (listing, table, rows) in [
        ("tags", "default.branched", 2),
        ("branches", "default.branched", 1),
        ("consumers", "default.branched", 1),
        ("changelogs", "default.accounts", 4),
        ("partitions", "default.orders", 5),
        ("files", "default.branched", 4),
        ("consumers", "default.orders", 0),
    ] {
        assert_eq!(list(&[listing, table])["rows"].as_array().unwrap().len(), rows, "{listing}");
    }
}

#[test]
fn a_prefix_chooses_among_catalogs() {
    let (staging, production) = (Lake::new(), Lake::new());
    let (first, second) = (format!("staging={}", staging.path), format!("production={}", production.path));
    let call = |text: &str| run(&["call", "--warehouse", &first, "--warehouse", &second, text]);
    call(EXPIRE).assert_fails(1, "several catalogs");
    call(&EXPIRE.replace("sys.", "test.sys.")).assert_fails(1, "no catalog \"test\"");
    call(&EXPIRE.replace("sys.", "staging.sys.")).text();
    staging.assert_expired();
    production.assert_untouched();
}

#[test]
fn variables_override_the_configuration_file() {
    let lake = Lake::new();
    let mut command = lakeside(&["call", "--config", &lake.config_file("read_only = false"), EXPIRE]);
    Outcome::of(command.env("LAKESIDE__CATALOGS__LAKE__READ_ONLY", "true")).assert_fails(1, "read_only");
    lake.assert_untouched();
}

#[test]
fn a_bad_command_line_exits_with_2() {
    let lake = Lake::new();
    for (words, naming) in [
        (vec!["call", EXPIRE], "--warehouse"),
        (vec!["call", "--warehouse", &lake.path], "STATEMENT"),
        (vec!["call", "--warehouse", &lake.path, "--dryrun", EXPIRE], "--dry-run"),
        (vec!["call", "--warehouse", &lake.path, "--config", "x.toml", EXPIRE], "cannot be used with"),
        (vec!["call", "--warehouse", &lake.path, "--output", "yaml", EXPIRE], "json"),
        (vec!["list", "--warehouse", &lake.path, "snapshot", "default.orders"], "snapshots"),
        (vec!["list", "--warehouse", &lake.path, "snapshots"], "name the table"),
    ] {
        run(&words).assert_fails(2, naming);
    }
    lake.assert_untouched();
}

#[test]
fn bad_input_exits_with_1_and_changes_nothing() {
    let lake = Lake::new();
    for (text, naming) in [
        ("CALL sys.expire_snapshots('default.order', 2)", "did you mean `orders`?"),
        ("CALL sys.expire_snapshots('default.../orders', 2)", "not a valid name"),
        ("CALL sys.expire_snapshots('default.orders', retain_min => 0)", "retain_min"),
        ("CALL sys.expire_snapshots('default.orders', 2, max_deletes => -1)", "max_deletes"),
        ("CALL sys.expire_snapshots('default.orders', older_than => 'yesterday')", "yesterday"),
        ("CALL sys.expire_snapshots('default.orders', 2, time_zone => 'Mars/Olympus')", "Mars/Olympus"),
        ("CALL sys.purge_files('default.*')", "does not exist"),
        ("CALL sys.remove_orphan_files('defualt.*')", "did you mean `default`?"),
        ("CALL sys.purge_files('default.orders'); CALL sys.purge_files('default.legacy')", "one statement"),
    ] {
        lake.call(text, &[]).assert_fails(1, naming);
    }
    let missing = format!("{}/missing", lake.path);
    run(&["list", "--warehouse", &missing, "tables"]).assert_fails(1, "does not exist");
    run(&["call", "--config", &missing, EXPIRE]).assert_fails(1, &missing);
    run(&["call", "--warehouse", &lake.path, "--file", &missing]).assert_fails(1, &missing);
    lake.assert_untouched();
}

#[test]
fn a_peer_that_hangs_up_is_reported_with_its_address() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    run(&["call", "--server", &address, EXPIRE]).assert_fails(1, &address);
    run(&["health", "--server", &address]).assert_fails(1, &address);
    run(&["serve", "--listen", &address]).assert_fails(1, &format!("cannot listen on {address}"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let lake = Lake::new();
    for words in [vec!["list", "--warehouse", &lake.path, "tables"], vec!["procedures"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let outcome = Outcome::of(lakeside(&words).stdout(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn help_for_a_procedure_comes_from_its_proto() {
    assert!(run(&["procedures"]).text().contains("sys.rollback_to(table STRING, [tag STRING], [snapshot_id BIGINT])"));
    assert!(run(&["procedures", "expire_snapshots"]).text().contains("Keep at most this many snapshots"));
    assert!(run(&["procedures"]).text().contains("system.rollback_to_timestamp(table STRING, timestamp TIMESTAMP)"));
    assert!(run(&["procedures", "system.expire_snapshots"]).text().contains("snapshot_ids ARRAY<BIGINT>"));
}

#[test]
fn the_demo_runs_anywhere_and_cleans_up() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = Outcome::of(lakeside(&["demo"]).current_dir(folder.path()).env("TMPDIR", folder.path()));
    for procedure in ["expire_snapshots", "expire_partitions", "rollback_to", "remove_orphan_files", "purge_files"] {
        assert!(outcome.text().contains(&format!("CALL sys.{procedure}(")), "{procedure}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_manuals_examples_run_as_printed() {
    let lake = Lake::new();
    let binaries = Path::new(env!("CARGO_BIN_EXE_lakeside")).parent().unwrap();
    let blocks: Vec<_> =
        include_str!("../../docs/start/cli.md").split("```").filter_map(|text| text.strip_prefix("bash\n")).collect();
    assert!(blocks.len() >= 3);
    for block in blocks {
        let script = block.replace("/tmp/sample-lake", &lake.path);
        let outcome = Outcome::of(Command::new("/bin/sh").args(["-ec", &script]).env_clear().env("PATH", binaries));
        assert!(!outcome.text().is_empty() && !outcome.stderr.contains("not found"), "{block}: {outcome:?}");
    }
    lake.assert_expired();
}
