//! Java accepts tags and branches whose names are not plain file names. They must keep their files all the same.

use std::{fs, path::Path, sync::Arc};

use lakeside::{
    Result, call,
    config::{Config, TableFormat},
    engine::Engine,
    report::FileKind,
};

use crate::support::{four_days_later, written};

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    match fs::read_dir(from) {
        Ok(entries) => {
            entries.map(|entry| entry.unwrap()).for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())))
        }
        Err(_) => {
            fs::write(to, fs::read(from).unwrap()).unwrap();
            fs::File::open(to).unwrap().set_modified(written(TableFormat::Paimon)).unwrap();
        }
    }
}

/// The data files that a call deletes from a fixture in which one path was renamed.
async fn deleted_data(fixture: &str, (from, to): (&str, &str), statement: &str) -> Result<u64> {
    let warehouse = tempfile::tempdir().unwrap();
    let table = warehouse.path().join("db.db/t");
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/warehouse/default.db").join(fixture), &table);
    fs::create_dir_all(table.join(to).parent().unwrap()).unwrap();
    fs::rename(table.join(from), table.join(to)).unwrap();
    let config = Config::from_warehouses(&[warehouse.path().to_str().unwrap()])?;
    let later = four_days_later(TableFormat::Paimon);
    let report = Engine::with(&config, Arc::new(later), &[])?.call(call::parse(statement)?, Default::default()).await?;
    Ok(report.deleted.iter().filter(|(kind, ..)| *kind == FileKind::Data).map(|(_, files, _)| files).sum())
}

const EXPIRE: &str = "CALL sys.expire_snapshots('db.t', 2)";
const ORPHANS: &str = "CALL sys.remove_orphan_files('db.t')";

#[tokio::test]
async fn a_name_with_a_slash_keeps_its_files() {
    for name in ["branch/branch-feature/x", "branch/branch-a/tag"] {
        assert_eq!(deleted_data("branched", ("branch/branch-dev", name), EXPIRE).await.unwrap(), 1);
    }
    assert_eq!(deleted_data("branched", ("branch/branch-dev", "branch/branch-feature/x"), ORPHANS).await.unwrap(), 0);
    assert_eq!(deleted_data("orders", ("tag/tag-audit", "tag/tag-release/1"), EXPIRE).await.unwrap(), 3);
    assert_eq!(deleted_data("orders", ("tag/tag-audit", "tag/not-a-tag"), EXPIRE).await.unwrap(), 6);
}

#[tokio::test]
async fn a_name_that_cannot_be_opened_stops_the_call() {
    for path in ["tag/tag-v1", "branch/branch-dev", "consumer/consumer-reader"] {
        let error = deleted_data("branched", (path, &format!("{path}\r")), EXPIRE).await.unwrap_err();
        assert!(error.message.contains(&format!("{path}? has a control character")), "{error}");
    }
}

#[tokio::test]
async fn trimming_a_name_never_selects_another_tag() {
    let error = deleted_data("branched", ("tag/tag-v2", "tag/tag-v1 "), "CALL sys.delete_tag('db.t', 'v1 ')")
        .await
        .unwrap_err();
    assert!(error.message.contains("rename"), "{error}");
    let error =
        deleted_data("branched", ("tag/tag-v2", "tag/tag-v3"), "CALL sys.create_tag('db.t', 'v1 ')").await.unwrap_err();
    assert!(error.message.contains("space"), "{error}");
}
