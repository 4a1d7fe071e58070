//! Whether a plan is still true after other writers have committed.
//!
//! Java looks at each commit that came between. Comparing the two states answers the same questions, and stays right
//! after a rollback, or when the commits between have already expired.

use std::collections::{HashMap, HashSet};

use super::{Action, Plan, Settings, Statement, plan::removed_with};
use crate::{
    Result,
    iceberg::{
        Table,
        manifest::{DataContentType, ManifestFile},
        scan::{Listed, Pruning, Scan, ScanFile},
    },
};

/// The manifests of the table's new head and the entries to remove from them, or `None` if the delete must be
/// planned again.
pub(crate) async fn carry_over(
    statement: &Statement,
    plan: &Plan,
    now: &Table,
) -> Result<Option<(Vec<ManifestFile>, Vec<Listed>)>> {
    let before = &statement.table;
    let same_rules = before.metadata.current_schema_id() == now.metadata.current_schema_id()
        && before.metadata.format_version() == now.metadata.format_version()
        && plan.settings == Settings::of(now)?;
    if !same_rules {
        return Ok(None);
    }
    if before.head_id()? == now.head_id()? {
        return Ok(Some((plan.scan.manifests.clone(), plan.removed())));
    }
    if statement.erase || (plan.settings.serializable && statement.reads_its_target()) {
        return Ok(None);
    }

    let scan = now.scan(plan.filter.condition(), Pruning::AsSpark).await?;
    let (examined, current) = (by_path(&plan.scan), by_path(&scan));
    // A file that was not examined, or a row that is visible again, may match.
    let was_examined = |(path, file): (&&str, &&ScanFile)| {
        examined.get(path).is_some_and(|old| deletes(old).is_subset(&deletes(file)))
    };
    if plan.settings.serializable && !current.iter().all(was_examined) {
        return Ok(None);
    }
    let mut removed = Vec::new();
    for affected in &plan.affected {
        match current.get(affected.file.file().path.as_str()) {
            Some(file) if still_holds(&affected.file, file, affected.action) => {
                removed.extend(removed_with(file, affected.action))
            }
            _ => return Ok(None),
        }
    }
    Ok(Some((scan.manifests, removed)))
}

fn by_path(scan: &Scan) -> HashMap<&str, &ScanFile> {
    scan.files.iter().map(|file| (file.file().path.as_str(), &**file)).collect()
}

/// For each delete of a file, whether it is by equality, and which it is.
fn deletes(file: &ScanFile) -> HashSet<(bool, (&str, Option<i64>))> {
    file.deletes().map(|delete| (delete.file.content == DataContentType::EqualityDeletes, delete.file.key())).collect()
}

/// A copy would bring back the rows that a new delete hides. A mask replaces only position deletes.
fn still_holds(planned: &ScanFile, now: &ScanFile, action: Action) -> bool {
    let (before, after) = (deletes(planned), deletes(now));
    let mut new = after.difference(&before);
    // A table that was upgraded to version 3 hands out row ids with its next commit, and a copy must keep them.
    let same_lineage = action != Action::Rewrite || planned.file().first_row_id == now.file().first_row_id;
    before.is_subset(&after) && same_lineage && new.all(|(is_equality, _)| *is_equality && action != Action::Rewrite)
}
