//! The result of `verify`, for any format.

use std::{collections::BTreeMap, sync::Arc};

use super::{FAILED, FileKind, FileRow, Report};
use crate::api::{Cell, Row};

/// A row names this many files. The stream of files has them all.
const NAMED: usize = 20;

/// A file that a reader needs and cannot use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// The full location.
    pub path: String,
    pub kind: FileKind,
    /// `None` if it is missing.
    pub damage: Option<String>,
}

impl Flaw {
    pub fn missing(path: impl ToString, kind: FileKind) -> Arc<Self> {
        Arc::new(Self { path: path.to_string(), kind, damage: None })
    }

    pub fn damaged(path: impl ToString, kind: FileKind, damage: impl ToString) -> Arc<Self> {
        Arc::new(Self { path: path.to_string(), kind, damage: Some(damage.to_string()) })
    }

    /// Compares what storage has, if anything, with what the metadata records, if it does.
    pub fn of_size(
        path: impl ToString,
        kind: FileKind,
        found: Option<u64>,
        recorded: Option<u64>,
    ) -> Option<Arc<Self>> {
        match (found, recorded) {
            (None, _) => Some(Self::missing(path, kind)),
            (Some(found), Some(recorded)) if found != recorded => {
                Some(Self::damaged(path, kind, format!("it has {found} bytes, but {recorded} were written")))
            }
            _ => None,
        }
    }
}

/// A snapshot, tag or changelog.
#[derive(Debug, Clone)]
pub struct Examined {
    pub branch: Option<String>,
    pub kind: FileKind,
    pub name: String,
    pub snapshot_id: Option<i64>,
    pub flaws: Vec<Arc<Flaw>>,
}

/// `roots` has each branch's snapshots oldest first. Rows show paths relative to `table`.
pub fn health_report(table: &str, mut roots: Vec<Examined>) -> Report {
    let mut report = Report::default();
    report.set_columns(&[
        ("branch", false),
        ("kind", false),
        ("name", false),
        ("snapshot_id", true),
        ("status", false),
        ("missing_count", true),
        ("missing_files", false),
    ]);
    let (prefix, mut newest_whole) = (format!("{table}/"), BTreeMap::new());
    let mut files = BTreeMap::<String, (Arc<Flaw>, String, usize)>::new();
    for root in &mut roots {
        root.flaws.sort_by(|a, b| a.path.cmp(&b.path));
        root.flaws.dedup_by(|a, b| a.path == b.path);
        for flaw in &root.flaws {
            let first = || (flaw.clone(), format!("{} {}", root.kind.name(), root.name), 0);
            files.entry(flaw.path.clone()).or_insert_with(first).2 += 1;
        }
        if let Some(branch) = root.branch.clone().filter(|_| root.kind == FileKind::Snapshot) {
            let newest = newest_whole.entry(branch).or_insert(None);
            *newest = root.snapshot_id.filter(|_| root.flaws.is_empty()).or(*newest);
        }
        report.rows.push(row(root, &prefix));
    }
    for (branch, newest) in newest_whole {
        let newest = newest.map_or("none".to_owned(), |id| id.to_string());
        report.detail("newest_whole_snapshot", format!("{newest} on {branch}"));
    }
    let broken = roots.iter().filter(|root| !root.flaws.is_empty()).count();
    if broken > 0 {
        let (all, files) = (roots.len(), files.len());
        report
            .detail(FAILED, format!("{broken} of {all} snapshots, tags and changelogs are broken; bad files: {files}"));
    }
    let file_row = |(path, (flaw, first, count)): (String, (Arc<Flaw>, String, usize))| {
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        let reason = format!("needed by {first}{others}: {}", flaw.damage.as_deref().unwrap_or("it is missing"));
        FileRow { path, kind: flaw.kind, size_bytes: 0, reason }
    };
    report.files.push(Arc::new(files.into_iter().map(file_row).collect::<Vec<_>>()));
    report
}

fn row(root: &Examined, prefix: &str) -> Row {
    let named = root.flaws.iter().take(NAMED).map(|flaw| {
        let path = flaw.path.strip_prefix(prefix).unwrap_or(&flaw.path);
        if flaw.damage.is_some() { format!("{path} (damaged)") } else { path.to_owned() }
    });
    let more = root.flaws.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let cells = vec![
        root.branch.clone().map_or_else(Cell::default, Cell::from),
        root.kind.name().to_owned().into(),
        root.name.clone().into(),
        root.snapshot_id.map_or_else(Cell::default, Cell::from),
        if root.flaws.is_empty() { "whole" } else { "broken" }.to_owned().into(),
        (root.flaws.len() as i64).into(),
        named.chain(more).collect::<Vec<_>>().join(", ").into(),
    ];
    Row { cells }
}
