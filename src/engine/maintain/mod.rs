//! `maintain`: applies each table's own retention, to every table that a pattern matches.
//!
//! It deletes nothing by itself. Each step is one of the single procedures, with that procedure's guards, its turn in
//! the table's queue and its audit line. So an interrupted run is finished by the next, and runs may overlap.

mod outcome;
mod schedule;
mod selection;
mod table;

pub use schedule::SCHEDULE;
pub(crate) use schedule::Schedules;
pub use selection::Shard;

use std::{collections::BTreeSet, sync::atomic::Ordering, time::Duration};

use futures::{StreamExt, stream};

use self::{
    outcome::{COLUMNS, TableResult},
    selection::Pattern,
};
use super::{Call, Engine, guards, listing::existing_tables};
use crate::{
    Error, Result,
    api::MaintainRequest,
    catalog::TableName,
    clock::{self, DAY_MILLIS},
    config::TableFormat,
    error::{did_you_mean, reason},
    report::{FAILED, Report, Step, sample},
};

const DEFAULT_PARALLELISM: i32 = 8;
const MAX_PARALLELISM: i32 = 256;

/// A request that was found sound.
struct Rules {
    patterns: Vec<Pattern>,
    exclusions: Vec<Pattern>,
    shard: Option<Shard>,
    parallelism: usize,
    steps: Vec<Step>,
    orphan_age: Option<Duration>,
}

impl Rules {
    fn of(request: &MaintainRequest) -> Result<Self> {
        if request.expected_snapshot_id.is_some() {
            return Err(Error::invalid("expected_snapshot_id belongs to one table, not to maintain"));
        }
        let patterns = Pattern::parse_all(&request.table)?;
        if patterns.is_empty() {
            return Err(Error::invalid("no table is named; give a pattern such as 'db.*' or '*.*'"));
        }
        let parallelism = request.parallelism.unwrap_or(DEFAULT_PARALLELISM);
        if !(1..=MAX_PARALLELISM).contains(&parallelism) {
            return Err(Error::invalid(format!("parallelism ({parallelism}) must be from 1 to {MAX_PARALLELISM}")));
        }
        let mut steps = Step::ALL.to_vec();
        steps.retain(|step| *step != Step::Orphans || request.orphans());
        for name in request.skip().split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let names = Step::ALL.map(Step::name);
            if !names.contains(&name) {
                return Err(Error::invalid(format!("skip: there is no step {name:?}, only {}", names.join(", "))));
            }
            steps.retain(|step| step.name() != name);
        }
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.trim().is_empty());
        let orphan_age = given(request.orphan_age()).map(|text| clock::parse_duration(&text)).transpose();
        let orphan_age = orphan_age.map_err(|error| error.at("orphan_age"))?;
        if orphan_age.is_some() && !request.orphans() {
            return Err(Error::invalid("orphan_age is given, but orphans are not asked for"));
        }
        if orphan_age.is_some_and(|age| clock::millis(age) < DAY_MILLIS) {
            return Err(Error::invalid(
                "orphan_age must be at least '1 d', or files that a writer has yet to commit would be deleted",
            ));
        }
        Ok(Self {
            patterns,
            exclusions: Pattern::parse_all(request.exclude()).map_err(|error| error.at("exclude"))?,
            shard: given(request.shard()).map(|text| text.parse()).transpose()?,
            parallelism: parallelism.unsigned_abs() as usize,
            steps,
            orphan_age,
        })
    }
}

impl Engine {
    pub(super) async fn maintain(&self, call: &Call<'_>, request: &MaintainRequest) -> Result<Report> {
        let (rules, control, mut report) = (Rules::of(request)?, &call.invocation.control, Report::default());
        // A retry waits for the attempt before it, and then finds its records in the tables that it finished.
        let _turn = match call.request_id() {
            Some(id) => Some(self.queues.turn(format!("request {id}"), control).await?),
            None => None,
        };
        let tables = select(call, &rules, &mut report).await?;
        control.begin("maintaining tables", tables.len());
        // After a cancellation the tables under way still reach a safe step, so no future is dropped.
        let rules = &rules;
        let work = tables.into_iter().map(|(name, format)| async move {
            let result = self.maintain_table(call, rules, name, format).await;
            control.advance(1);
            result
        });
        let work: Vec<_> = work.collect();
        let mut results: Vec<TableResult> = stream::iter(work).buffer_unordered(rules.parallelism).collect().await;
        results.sort_by(|a, b| a.name.cmp(&b.name));
        call.replayed.store(!results.is_empty() && results.iter().all(|result| result.replayed), Ordering::Relaxed);

        let (all, done) = (results.len(), results.iter().filter(|result| !result.failed).count());
        if done < all {
            control.checkpoint().map_err(|error| error.advise(format!("{done} of {all} tables were done")))?;
        }
        report.set_columns(&COLUMNS);
        report.detail("tables", all);
        if done < all {
            let failed = results.iter().filter(|result| result.failed).map(|result| &result.name);
            report.detail(FAILED, format!("{} of {all} tables failed: {}", all - done, sample(failed)));
        }
        for mut result in results {
            report.rows.append(&mut result.report.rows);
            report.absorb(result.report);
        }
        Ok(report)
    }
}

async fn select(call: &Call<'_>, rules: &Rules, report: &mut Report) -> Result<Vec<(TableName, TableFormat)>> {
    let mut databases: BTreeSet<_> = rules.patterns.iter().map(|pattern| pattern.database.clone()).collect();
    if databases.contains(&None) {
        databases.retain(Option::is_none);
    }
    let mut tables = Vec::new();
    for database in databases {
        match call.catalog.registered_names(database.as_deref()).await? {
            Some(names) => tables.extend(names.into_iter().map(|name| (name, TableFormat::Iceberg, None))),
            None => {
                let found = existing_tables(call.catalog, database.as_deref()).await?.into_iter();
                tables.extend(found.map(|(name, format, location)| (name, format, Some(location))));
            }
        }
    }
    tables.sort_by(|a, b| a.0.cmp(&b.0));
    // A name that is a table of each format is one row, which fails when it is opened.
    tables.dedup_by(|a, b| a.0 == b.0);

    let unmatched = |pattern: &&Pattern| !tables.iter().any(|(name, ..)| pattern.matches(name));
    let no_match = |what: &str, pattern: &Pattern| {
        let names: Vec<String> = tables.iter().map(|(name, ..)| name.qualified()).collect();
        let advice = match pattern.has_wildcard() {
            true => "; `lakeside list tables` shows those there are".to_owned(),
            false => did_you_mean(&pattern.text, names.iter().map(String::as_str)),
        };
        let message =
            format!("the {what} {:?} matches no table of catalog {}{advice}", pattern.text, call.catalog.name);
        Error::not_found(reason::NO_TABLE_MATCHES, message)
    };
    if let Some(pattern) = rules.patterns.iter().find(unmatched) {
        return Err(no_match("pattern", pattern));
    }
    // A misspelt name would leave unprotected the very table that it was meant to protect.
    for exclusion in rules.exclusions.iter().filter(unmatched) {
        if !exclusion.has_wildcard() {
            return Err(no_match("exclusion", exclusion).at("among the databases of this run"));
        }
        report.warn(format!("the exclusion {:?} matches no table of this run", exclusion.text));
    }

    let any = |patterns: &[Pattern], name: &TableName| patterns.iter().any(|pattern| pattern.matches(name));
    tables.retain(|(name, ..)| any(&rules.patterns, name) && !any(&rules.exclusions, name));
    if tables.is_empty() {
        return Err(Error::not_found(reason::NO_TABLE_MATCHES, "every table that matches is also excluded"));
    }
    tables.retain(|(name, ..)| rules.shard.is_none_or(|shard| shard.has(name)));
    let mut locations = tables.iter().filter_map(|(.., location)| location.as_ref());
    locations.try_for_each(|location| guards::check_member(call.catalog, location, &call.invocation.context))?;
    Ok(tables.into_iter().map(|(name, format, _)| (name, format)).collect())
}
