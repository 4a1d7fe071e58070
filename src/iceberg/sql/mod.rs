//! Spark SQL, evaluated by DataFusion. No other module depends on DataFusion.
//!
//! DataFusion's own SQL is not Spark's, so its planner never sees the text. Each form that is known to give Spark's
//! result is translated here, with Spark's types and its ANSI errors, and every other form is refused. The only
//! tables are the declared inputs and steps: there is no catalog to name anything else by.

mod aggregate;
mod arithmetic;
mod binder;
mod calendar;
mod cast;
mod compare;
mod expression;
mod from;
mod functions;
mod literal;
mod lookup;
mod nested;
mod pattern;
mod query;
mod scope;
mod source;
mod subquery;
mod syntax;
mod text;
mod time;
mod typed;

use std::{fmt::Display, sync::Arc};

use ::iceberg::spec::NestedFieldRef;
use arrow::{
    array::{Array, AsArray, BooleanArray, RecordBatch},
    datatypes::{Field, Schema},
};
use async_trait::async_trait;
use datafusion::{
    common::DFSchema,
    error::DataFusionError,
    logical_expr::execution_props::ExecutionProps,
    physical_expr::{PhysicalExpr, create_physical_expr},
    prelude::Expr,
};

use super::{
    data::arrow_schema,
    delete::{RowFilter, Statement},
    prune::Condition,
};
use crate::{Error, ErrorKind, Result, error::reason, invocation::Invocation};
use binder::Binder;
use expression::Position;
use lookup::{Runner, Subquery};
use scope::Scope;

/// Checks a delete's steps and filter against the schemas, and reads nothing.
pub(crate) fn compile(statement: &Statement, call: &Invocation) -> Result<Arc<dyn RowFilter>> {
    let binder = Binder::new(call, statement.now);
    for (name, table) in &statement.inputs {
        binder.declare(name, binder.input(name, table)?)?;
    }
    let listed = syntax::parse_steps(&statement.steps_text).map_err(|error| error.at("steps"))?;
    let separate = statement.steps.iter().map(|(name, sql)| (name.clone(), syntax::parse_query(sql)));
    for (name, query) in listed.into_iter().map(|(name, query)| (name, Ok(query))).chain(separate) {
        let view = query.and_then(|query| binder.query(&query, None));
        binder.declare(&name, view.map_err(|error| error.at(format!("step {name}")))?)?;
    }

    let fields = statement.table.schema().as_struct().fields();
    let (names, columns) = binder.table_columns(fields, true)?;
    let scope = Scope::new(scope::qualified(columns, Some("target")));
    let filter =
        syntax::parse_filter(&statement.filter).and_then(|filter| binder.predicate(&filter, &scope, Position::Kept));
    let filter = filter.map_err(|error| error.at("the filter"))?;

    let used = filter.columns();
    let (names, columns): (Vec<_>, Vec<_>) =
        names.into_iter().zip(fields.iter().cloned()).filter(|(name, _)| used.contains(name)).unzip();
    Ok(Arc::new(Filter {
        evaluator: physical(&filter.expr, renamed(&columns, &names)?)?,
        description: filter.expr.to_string(),
        columns,
        condition: filter.condition,
        subqueries: binder.subqueries.take(),
        runner: Runner { memory_bytes: statement.memory_bytes, control: call.control.clone() },
    }))
}

struct Filter {
    evaluator: Arc<dyn PhysicalExpr>,
    description: String,
    columns: Vec<NestedFieldRef>,
    condition: Condition,
    /// Each comes after those that it uses.
    subqueries: Vec<Arc<Subquery>>,
    runner: Runner,
}

#[async_trait]
impl RowFilter for Filter {
    fn columns(&self) -> &[NestedFieldRef] {
        &self.columns
    }

    fn condition(&self) -> &Condition {
        &self.condition
    }

    fn explain(&self) -> Vec<String> {
        let plans = self.subqueries.iter().flat_map(|subquery| subquery.explain());
        [format!("delete where {}", self.description)].into_iter().chain(plans).collect()
    }

    async fn run_subqueries(&self) -> Result<()> {
        self.runner.run(&self.subqueries).await
    }

    fn matches(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        evaluate(&self.evaluator, rows)
    }
}

/// An Iceberg table's columns under the names that the plan has for them.
fn renamed(columns: &[NestedFieldRef], names: &[String]) -> Result<Schema> {
    let schema = arrow_schema(columns)?;
    let fields =
        schema.fields().iter().zip(names).map(|(field, name)| Field::new(name, field.data_type().clone(), true));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

fn physical(expr: &Expr, schema: Schema) -> Result<Arc<dyn PhysicalExpr>> {
    Ok(create_physical_expr(expr, &DFSchema::try_from(schema)?, &ExecutionProps::new())?)
}

/// Where a predicate is true. NULL becomes false.
fn evaluate(predicate: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Result<BooleanArray> {
    let results = predicate.evaluate(rows)?.into_array(rows.num_rows())?;
    let results = results.as_boolean_opt().ok_or_else(|| Error::internal("a predicate gave no booleans"))?;
    Ok(BooleanArray::new(
        results.nulls().map_or_else(|| results.values().clone(), |valid| results.values() & valid.inner()),
        None,
    ))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::INVALID_SQL, message)
}

/// For SQL that Spark may accept, but whose result we cannot promise to be Spark's.
fn refuse<T>(what: impl Display) -> Result<T> {
    const SHOWN: usize = 200;
    let what: String = what.to_string().chars().take(SHOWN).collect();
    let message = format!("{what} is not supported, as its result could differ from Spark's");
    Err(Error::new(ErrorKind::InvalidArgument, reason::UNSUPPORTED_SQL, message))
}

/// For a row on which Spark, in ANSI mode, fails too.
fn bad_value(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, reason::BAD_VALUE, format!("the SQL cannot be evaluated: {message}"))
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Self::new(
                ErrorKind::ResourceExhausted,
                reason::MEMORY_LIMIT,
                "the steps and subqueries need more memory than is allowed; narrow them, or raise the catalog's \
                 delete_memory_mb",
            ),
            other => Self::internal(other.strip_backtrace()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
