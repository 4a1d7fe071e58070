//! `expire_partitions`: commits the removal of old partitions, as Java's `NormalPartitionExpire` does.
//!
//! No file is deleted: they go when the snapshots that still hold them expire. After a lost race the partitions are
//! checked again, so one that has just been updated stays.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    arguments::given,
    partition_age::{STRATEGIES, Strategy},
};
use crate::{
    Error, Result,
    api::ExpirePartitionsRequest,
    clock,
    error::reason,
    invocation::Invocation,
    paimon::{
        Table,
        commit::{self, Dropped, Outcome, Retries},
        format::partition_text::{self, Style},
        gate,
        roots::Root,
        state::{PartitionTotals, State},
        view::{self, Change},
    },
    report::{CallResult, Report, sample},
};

const DEFAULT_MAX_EXPIRES: i32 = 100;

struct Rules {
    strategy: Strategy,
    /// A wall clock, counted as if it were UTC.
    cutoff: i64,
    max_expires: usize,
    batch_size: usize,
}

struct Partition {
    bytes: Vec<u8>,
    /// Java's text of each value.
    texts: Vec<String>,
    totals: PartitionTotals,
    time: Option<i64>,
}

pub(crate) async fn run(table: Table, request: &ExpirePartitionsRequest, call: &Invocation) -> Result<CallResult> {
    let request = in_documented_order(request)?;
    let table = table.with_options(request.options.as_deref()).await?;
    gate::check_commit(&table)?;
    gate::check_manifest_format(&table).await?;
    let (rules, mut retries) = (rules(&table, &request, call)?, Retries::new(&table)?);

    let mut latest = table.latest().await?;
    call.check_latest(latest.as_ref().map(Root::id))?;
    let mut result = CallResult::from(Report { snapshot_id: latest.as_ref().map(Root::id), ..Report::default() });
    result.report.detail("cutoff", clock::describe_wall_clock(rules.cutoff, &call.zone));
    let (mut due, undated) = find_due(&table, latest.as_ref(), &rules, call).await?;
    explain(&table, &rules, &due, &undated, &mut result);
    due.truncate(rules.max_expires);
    if due.is_empty() {
        view::update(&table, Change::default(), call, &mut result.report).await?;
    } else {
        commit::check_writers(&table, latest.as_ref(), call, &mut result.report)?;
    }

    let mut expired = Vec::new();
    while !due.is_empty() {
        let count = if call.dry_run { due.len() } else { rules.batch_size.min(due.len()) };
        let dropped =
            Dropped::Partitions(Arc::new(due.iter().take(count).map(|partition| partition.bytes.clone()).collect()));
        let step = async {
            let draft = commit::overwrite(&table, latest.as_ref(), &dropped, call).await?;
            let view = draft.prepare_view(&table, call, &mut result.report).await?;
            if call.dry_run || commit::publish(&table, &draft, call, &mut result.report).await? == Outcome::Landed {
                if !call.dry_run {
                    result.report.detail("committed_snapshot", draft.root.id());
                }
                expired.extend(due.drain(..count));
                latest = Some(draft.root);
                view.publish(call, &mut result.report).await?;
                return Ok(());
            }
            retries.wait(call).await?;
            latest = table.latest().await?;
            if expired.is_empty() {
                call.check_latest(latest.as_ref().map(Root::id))?;
            }
            let chosen: BTreeSet<Vec<u8>> = due.drain(..).map(|partition| partition.bytes).collect();
            due = find_due(&table, latest.as_ref(), &rules, call).await?.0;
            due.retain(|partition| chosen.contains(&partition.bytes));
            Ok(())
        };
        step.await.map_err(|error: Error| match expired.len() {
            0 => error,
            // Starting again would leave these out of the reply.
            done if error.reason == reason::STALE_PLAN => {
                Error::conflict(format!("{error}, after {done} partitions had been expired"))
            }
            done => error.advise(format!("{done} partitions had already been expired")),
        })?;
    }

    let total = |of: fn(&PartitionTotals) -> i64| {
        expired.iter().fold(0i64, |sum, partition| sum.saturating_add(of(&partition.totals)))
    };
    if !expired.is_empty() {
        let (rows, files, bytes) = (total(|t| t.rows), total(|t| t.files), total(|t| t.bytes));
        result.report.detail(
            "dropped",
            format!(
                "{rows} records in {files} files ({bytes} bytes), which go when the snapshots that hold them expire"
            ),
        );
    }
    result.removed = expired.len() as u64;
    let names = expired.iter().map(|partition| name(&table, partition));
    let none = expired.is_empty().then(|| "No expired partitions.".to_owned());
    result.report.set_texts(if call.context.flink_1_18 { "result" } else { "expired_partitions" }, names.chain(none));
    Ok(result)
}

/// Paimon's manual gives the order (table, expiration_time, timestamp_formatter, expire_strategy, options).
fn in_documented_order(request: &ExpirePartitionsRequest) -> Result<ExpirePartitionsRequest> {
    let mut request = request.clone();
    if given(&request.timestamp_pattern).is_some_and(|text| STRATEGIES.contains(&text)) {
        if request.options.is_some() || request.max_expires.is_some() {
            return Err(Error::invalid("timestamp_pattern holds a strategy's name; pass that as expire_strategy"));
        }
        request.options = request.expire_strategy.take();
        request.expire_strategy = request.timestamp_pattern.take();
    }
    Ok(request)
}

fn rules(table: &Table, request: &ExpirePartitionsRequest, call: &Invocation) -> Result<Rules> {
    let (options, keys) = (table.options(), &table.layout.partition_keys);
    if keys.is_empty() {
        return Err(Error::precondition(
            reason::NOT_PARTITIONED,
            "the table has no partition keys, so it has no partitions to expire",
        ));
    }
    let lifetime = match given(&request.expiration_time) {
        Some(text) => clock::parse_duration(text).map_err(|error| error.at("expiration_time"))?,
        None => options.duration("partition.expiration-time")?.ok_or_else(|| {
            Error::invalid(
                "no expiration time is set; pass expiration_time, or set the option `partition.expiration-time`",
            )
        })?,
    };
    let text = |argument, key| given(argument).or(options.get(key));
    let strategy = Strategy::new(
        text(&request.expire_strategy, "partition.expiration-strategy").unwrap_or(STRATEGIES[0]),
        text(&request.timestamp_pattern, "partition.timestamp-pattern"),
        text(&request.timestamp_formatter, "partition.timestamp-formatter"),
        keys,
    )?;
    let max_expires =
        request.max_expires.or(options.integer("partition.expiration-max-num")?).unwrap_or(DEFAULT_MAX_EXPIRES);
    let batch_size = options.integer("partition.expiration-batch-size")?.and_then(|size| usize::try_from(size).ok());
    Ok(Rules {
        strategy,
        cutoff: clock::wall_millis(call.now(), &call.zone).saturating_sub(clock::millis(lifetime)),
        max_expires: max_expires
            .try_into()
            .map_err(|_| Error::invalid(format!("max_expires ({max_expires}) must not be negative")))?,
        batch_size: batch_size.filter(|size| *size > 0).unwrap_or(usize::MAX),
    })
}

/// The partitions that are due, in Java's order, and those that have no time.
async fn find_due(
    table: &Table,
    latest: Option<&Root>,
    rules: &Rules,
    call: &Invocation,
) -> Result<(Vec<Partition>, Vec<Partition>)> {
    let Some(latest) = latest else { return Ok(Default::default()) };
    let layout = &table.layout;
    let mut partitions = Vec::new();
    for (bytes, totals) in State::of(table, latest).await?.partitions(table).await? {
        let values = layout.partition(&bytes)?;
        let time = rules.strategy.time(layout, &values, &totals, &call.zone);
        let text = |(value, key): (_, &_)| {
            let text = partition_text::text(value, *key, &Style::Legacy)
                .or_else(|_| partition_text::text(value, *key, &Style::Cast(call.zone.clone())));
            Ok(text?.unwrap_or_else(|| layout.default_partition.clone()))
        };
        if time.is_none_or(|time| time < rules.cutoff) {
            let texts = values.iter().zip(&layout.partition_types).map(text).collect::<Result<_>>()?;
            partitions.push(Partition { bytes, texts, totals, time });
        }
    }
    partitions.sort_by_cached_key(|partition| partition.texts.join(",").encode_utf16().collect::<Vec<_>>());
    Ok(partitions.into_iter().partition(|partition| partition.time.is_some()))
}

fn explain(table: &Table, rules: &Rules, due: &[Partition], undated: &[Partition], result: &mut CallResult) {
    if !undated.is_empty() {
        let names = sample(undated.iter().map(|partition| format!("({})", name(table, partition))));
        result.report.detail("unparsed", undated.len());
        result.report.warn(format!(
            "these partitions stay because no time can be read from them; check the pattern and the \
             formatter, which as in Paimon must give a day: {names}"
        ));
    }
    let limit = format!("max_expires from {}", rules.max_expires);
    result.still_due(due.len().saturating_sub(rules.max_expires), "partitions", &limit);
}

fn name(table: &Table, partition: &Partition) -> String {
    let pairs = table.layout.partition_keys.iter().zip(&partition.texts).map(|(key, text)| format!("{key}={text}"));
    pairs.collect::<Vec<_>>().join(", ")
}
