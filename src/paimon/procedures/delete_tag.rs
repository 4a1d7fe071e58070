//! `delete_tag`: deletes tags, and the files that no other root of any branch needs.
//!
//! A name that does not exist is no error, so repeating an interrupted call finishes it.

use super::tags;
use crate::{Error, Result, api::DeleteTagRequest, invocation::Invocation, paimon::Table, report::CallResult};

pub(crate) async fn run(table: Table, request: &DeleteTagRequest, call: &Invocation) -> Result<CallResult> {
    let names: Vec<&str> = request.tag.trim_end_matches(',').split(',').map(str::trim).collect();
    names.iter().try_for_each(|name| tags::check_name(name))?;
    let (series, mut report) = tags::begin(&table, call).await?;
    let mut files = table.tag_files(&table.branch).await?;
    let is_spelt_out = |name: &str| name != name.trim() && request.tag.split(',').any(|piece| piece == name);
    if let Some((name, _)) = files.iter().find(|(name, _)| is_spelt_out(name)) {
        return Err(Error::invalid(format!(
            "delete_tag trims names, so it would take {name:?} for another tag; rename that one first"
        )));
    }
    files.retain(|(name, _)| names.contains(&name.as_str()));
    let going = table.load_tags(&table.branch, files).await?;
    for name in names.iter().filter(|name| !going.iter().any(|tag| tag.name == **name)) {
        report.warn(format!("Tag '{name}' doesn't exist."));
    }
    let mut result = CallResult::from(report);
    tags::delete(&table, &series, going, "deleted", call, &mut result).await?;
    result.report.set_result("Success");
    Ok(result)
}
