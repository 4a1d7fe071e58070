//! Runs subqueries under a memory limit, and answers from their results.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt64Array},
    compute::{concat_batches, take},
    datatypes::SchemaRef,
    row::{RowConverter, SortField},
};
use datafusion::{
    common::ScalarValue,
    execution::{
        SendableRecordBatchStream, SessionStateBuilder,
        memory_pool::{MemoryConsumer, MemoryReservation},
        runtime_env::RuntimeEnvBuilder,
    },
    logical_expr::LogicalPlan,
    optimizer::{
        eliminate_cross_join::EliminateCrossJoin, extract_equijoin_predicate::ExtractEquijoinPredicate,
        optimize_projections::OptimizeProjections, push_down_filter::PushDownFilter,
        replace_distinct_aggregate::ReplaceDistinctWithAggregate,
    },
    physical_expr::PhysicalExpr,
    physical_plan::execute_stream,
    prelude::SessionConfig,
};
use futures::TryStreamExt;

use super::{error::bad_value, physical::evaluate, typed::value_of};
use crate::{Error, Result, iceberg::value::Value, invocation::Control};

/// With more keys than this, files are no longer pruned by them.
const MAX_LISTED_KEYS: usize = 100_000;
const PAIRS_AT_ONCE: usize = 8192;
/// What an entry of the hash map costs beside its key.
const ENTRY_BYTES: usize = 96;
const SPILL_BYTES: u64 = 16 << 30;

/// What an outer and an inner row must meet beside having equal keys.
pub(crate) struct Residual {
    pub test: Arc<dyn PhysicalExpr>,
    /// The outer row's columns, then the inner row's.
    pub schema: SchemaRef,
}

pub(crate) struct Subquery {
    pub name: String,
    /// The sorted values of one key, for pruning.
    pub listed: Arc<OnceLock<Vec<Value>>>,
    /// Gives the keys, then the columns of the residual; with no keys, one value.
    plan: LogicalPlan,
    keys: usize,
    residual: Option<Residual>,
    listed_key: Option<usize>,
    value: OnceLock<ScalarValue>,
    index: OnceLock<Index>,
}

struct Index {
    converter: RowConverter,
    /// The rows with each key. Without a residual, only the keys are kept.
    by_key: foldhash::HashMap<Box<[u8]>, Vec<u64>>,
    rows: RecordBatch,
    _memory: MemoryReservation,
}

impl Subquery {
    pub(crate) fn of_one_value(name: String, plan: LogicalPlan) -> Self {
        Self::of_keys(name, plan, 0, None, None)
    }

    pub(crate) fn of_keys(
        name: String,
        plan: LogicalPlan,
        keys: usize,
        residual: Option<Residual>,
        listed_key: Option<usize>,
    ) -> Self {
        Self {
            name,
            plan,
            keys,
            residual,
            listed_key,
            listed: Arc::default(),
            value: OnceLock::new(),
            index: OnceLock::new(),
        }
    }

    pub(crate) fn explain(&self) -> Vec<String> {
        let plan = self.plan.display_indent().to_string();
        [format!("{} is", self.name)].into_iter().chain(plan.lines().map(|line| format!("  {line}"))).collect()
    }

    fn not_run(&self) -> Error {
        Error::internal(format!("{} has not run", self.name))
    }

    async fn load_value(&self, mut batches: SendableRecordBatchStream) -> Result<()> {
        let (mut value, mut rows) = (ScalarValue::try_from(batches.schema().field(0).data_type())?, 0);
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            match (rows, batch.num_rows()) {
                (2.., _) => return Err(bad_value("a subquery that stands for a value has more than one row")),
                (_, 1) => value = ScalarValue::try_from_array(batch.column(0), 0)?,
                _ => {}
            }
        }
        self.value.get_or_init(|| value);
        Ok(())
    }

    async fn load_index(&self, mut batches: SendableRecordBatchStream, memory: MemoryReservation) -> Result<()> {
        let schema = batches.schema();
        let kinds = schema.fields().iter().take(self.keys).map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(kinds.collect())?;
        let mut by_key: foldhash::HashMap<Box<[u8]>, Vec<u64>> = Default::default();
        let (mut kept, mut start, mut listed) = (Vec::new(), 0, self.listed_key.map(|key| (key, BTreeSet::new())));
        while let Some(batch) = batches.try_next().await? {
            let keys = batch.columns().get(..self.keys).unwrap_or_default();
            let mut bytes = 0;
            // NULL equals nothing, so no such key is stored, and no outer one is found.
            let encoded = converter.convert_columns(keys)?;
            for (row, key) in encoded.iter().enumerate().filter(|(row, _)| keys.iter().all(|key| key.is_valid(*row))) {
                if !by_key.contains_key(key.as_ref()) {
                    by_key.insert(key.as_ref().into(), Vec::new());
                    bytes += key.as_ref().len() + ENTRY_BYTES;
                    listed =
                        listed.filter(|(_, values)| values.len() < MAX_LISTED_KEYS).and_then(|(key, mut values)| {
                            values.insert(value_of(&ScalarValue::try_from_array(batch.column(key), row).ok()?)?);
                            Some((key, values))
                        });
                }
                if let Some(rows) = self.residual.as_ref().and_then(|_| by_key.get_mut(key.as_ref())) {
                    rows.push(start + row as u64);
                    bytes += 2 * size_of::<u64>();
                }
            }
            if self.residual.is_some() {
                // The batches and their concatenation are in memory together.
                bytes += 2 * batch.get_array_memory_size();
                start += batch.num_rows() as u64;
                kept.push(batch);
            }
            memory.try_grow(bytes)?;
        }
        let rows = concat_batches(&schema, &kept)?;
        self.index.get_or_init(|| Index { converter, by_key, rows, _memory: memory });
        if let Some((_, values)) = listed {
            self.listed.get_or_init(|| values.into_iter().collect());
        }
        Ok(())
    }

    pub(crate) fn value_for(&self, outer: &[ArrayRef]) -> Result<ArrayRef> {
        Ok(self.value.get().ok_or_else(|| self.not_run())?.to_array_of_size(outer.first().map_or(0, Array::len))?)
    }

    /// `outer` holds the keys, then the outer columns of the residual.
    pub(crate) fn has_row_for(&self, outer: &[ArrayRef], control: &Control) -> Result<ArrayRef> {
        let index = self.index.get().ok_or_else(|| self.not_run())?;
        let (keys, outer) = outer.split_at_checked(self.keys).ok_or_else(|| self.not_run())?;
        let keys = index.converter.convert_columns(keys)?;
        let candidates = keys.iter().map(|key| index.by_key.get(key.as_ref()));
        let Some(residual) = &self.residual else {
            return Ok(Arc::new(candidates.map(|rows| Some(rows.is_some())).collect::<BooleanArray>()));
        };

        let mut found = vec![false; keys.num_rows()];
        let mut pairs: Vec<(u64, u64)> = Vec::new();
        let settle = |pairs: &mut Vec<(u64, u64)>, found: &mut [bool]| -> Result<()> {
            control.checkpoint()?;
            let (outer_rows, inner_rows): (Vec<u64>, Vec<u64>) = pairs.drain(..).unzip();
            let (outer_rows, inner_rows) = (UInt64Array::from(outer_rows), UInt64Array::from(inner_rows));
            let of_inner = index.rows.columns().iter().skip(self.keys).map(|column| take(column, &inner_rows, None));
            let columns = outer.iter().map(|column| take(column, &outer_rows, None)).chain(of_inner);
            let batch = RecordBatch::try_new(residual.schema.clone(), columns.collect::<Result<_, _>>()?)?;
            for pair in evaluate(&residual.test, &batch)?.values().set_indices() {
                found[outer_rows.value(pair) as usize] = true;
            }
            Ok(())
        };
        for (row, candidates) in candidates.enumerate() {
            for share in candidates.into_iter().flat_map(|rows| rows.chunks(PAIRS_AT_ONCE)) {
                if found[row] {
                    break;
                }
                pairs.extend(share.iter().map(|inner| (row as u64, *inner)));
                if pairs.len() >= PAIRS_AT_ONCE {
                    settle(&mut pairs, &mut found)?;
                }
            }
        }
        settle(&mut pairs, &mut found)?;
        Ok(Arc::new(BooleanArray::from(found)))
    }
}

pub(crate) struct Runner {
    pub memory_bytes: usize,
    pub control: Control,
}

impl Runner {
    pub(crate) async fn run(&self, subqueries: &[Arc<Subquery>]) -> Result<()> {
        if subqueries.is_empty() {
            return Ok(());
        }
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(self.memory_bytes, 1.0)
            .with_max_temp_directory_size(SPILL_BYTES);
        // No rule that rewrites expressions: they are exact as they stand.
        let session = SessionStateBuilder::new()
            .with_config(SessionConfig::new().set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false))
            .with_runtime_env(runtime.build_arc()?)
            .with_optimizer_rules(vec![
                Arc::new(ReplaceDistinctWithAggregate::new()),
                Arc::new(ExtractEquijoinPredicate::new()),
                Arc::new(EliminateCrossJoin::new()),
                Arc::new(PushDownFilter::new()),
                Arc::new(OptimizeProjections::new()),
            ])
            .build();
        self.control.begin("running subqueries", subqueries.len());
        for subquery in subqueries {
            let load = async {
                let batches = execute_stream(session.create_physical_plan(&subquery.plan).await?, session.task_ctx())?;
                let memory = MemoryConsumer::new(&subquery.name).register(&session.runtime_env().memory_pool);
                if subquery.keys == 0 {
                    subquery.load_value(batches).await
                } else {
                    subquery.load_index(batches, memory).await
                }
            };
            self.control.cancel.run_until_cancelled(load).await.transpose()?;
            self.control.checkpoint()?;
            self.control.advance(1);
        }
        Ok(())
    }
}
