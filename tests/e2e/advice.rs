//! What the command line says of a call that is likely a mistake.

use crate::support::{Lake, Outcome, Process, run};

fn warns_of_cutoff(outcome: &Outcome) -> bool {
    outcome.json()["warnings"].to_string().contains("before the year 2000")
}

#[test]
fn a_cutoff_before_2000_gets_a_warning_in_every_procedure_that_takes_one() {
    let lake = Lake::new();
    for procedure in ["expire_snapshots", "expire_changelogs", "expire_tags", "remove_orphan_files"] {
        for (day, warns) in [("1999-12-31", true), ("2000-01-01", false)] {
            let statement = format!("CALL sys.{procedure}('default.orders', older_than => '{day}')");
            let outcome = lake.call(&statement, &["--dry-run", "--time-zone", "Asia/Shanghai"]);
            assert_eq!(warns_of_cutoff(&outcome), warns, "{statement}");
        }
    }
    let in_seconds = "CALL sys.create_tag_from_timestamp('default.orders', 'a', 1706659200)";
    assert!(warns_of_cutoff(&lake.call(in_seconds, &["--dry-run"])));
    lake.call("CALL sys.rollback_to_timestamp('default.orders', 20270131)", &[])
        .assert_fails(1, "before the year 2000");
    assert!(!warns_of_cutoff(&lake.call("CALL sys.expire_snapshots('default.orders')", &["--dry-run"])));
    lake.assert_untouched();
}

#[test]
fn an_error_has_the_same_words_and_reason_from_a_sidecar() {
    let lake = Lake::new();
    let sidecar = Process::serve(&["--warehouse", &lake.path]);
    let cases: [(&[&str], &str); 5] = [
        (&["call", "CALL sys.purge_files('default.none')"], "TABLE_NOT_FOUND"),
        (&["call", "--candidates", "CALL sys.rollback_to('default.orders', 'none')"], "TAG_NOT_FOUND"),
        (&["call", "CALL sys.expire_snapshots('default.orders', retain_last => 5)"], "UNKNOWN_ARGUMENT"),
        (&["list", "tables", "none"], "DATABASE_NOT_FOUND"),
        (&["maintain", "default.none"], "NO_TABLE_MATCHES"),
    ];
    for (words, reason) in cases {
        let local = run(&[words, &["--warehouse", &lake.path]].concat());
        local.assert_fails(1, &format!(" [{reason}]\n"));
        assert_eq!(run(&[words, &["--server", &sidecar.address]].concat()).stderr, local.stderr);
    }
}

#[test]
fn a_misspelt_database_is_not_found_whatever_the_metastore() {
    let lake = Lake::new();
    for metastore in ["filesystem", "hive", "jdbc", "rest"] {
        let config = lake.config_file(&format!("metastore = '{metastore}'"));
        for words in [["call", "CALL sys.remove_orphan_files('defualt.*')"], ["maintain", "defualt.*"]] {
            let outcome = run(&[&words[..], &["--config", &config]].concat());
            outcome.assert_fails(1, "did you mean `default`? [DATABASE_NOT_FOUND]");
        }
    }
}
