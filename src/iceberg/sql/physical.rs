//! Evaluates an expression on batches of rows, outside any plan.

use std::sync::Arc;

use ::iceberg::spec::NestedFieldRef;
use arrow::{
    array::{Array, AsArray, BooleanArray, RecordBatch},
    datatypes::{Field, Schema},
};
use datafusion::{
    common::DFSchema,
    logical_expr::execution_props::ExecutionProps,
    physical_expr::{PhysicalExpr, create_physical_expr},
    prelude::Expr,
};

use crate::{Error, Result, iceberg::data::arrow_schema};

/// An Iceberg table's columns under the names that the plan has for them.
pub(super) fn renamed(columns: &[NestedFieldRef], names: &[String]) -> Result<Schema> {
    let schema = arrow_schema(columns)?;
    let fields =
        schema.fields().iter().zip(names).map(|(field, name)| Field::new(name, field.data_type().clone(), true));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

pub(super) fn physical(expr: &Expr, schema: Schema) -> Result<Arc<dyn PhysicalExpr>> {
    Ok(create_physical_expr(expr, &DFSchema::try_from(schema)?, &ExecutionProps::new())?)
}

/// Where a predicate is true. NULL becomes false.
pub(super) fn evaluate(predicate: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Result<BooleanArray> {
    let results = predicate.evaluate(rows)?.into_array(rows.num_rows())?;
    let results = results.as_boolean_opt().ok_or_else(|| Error::internal("a predicate gave no booleans"))?;
    Ok(BooleanArray::new(
        results.nulls().map_or_else(|| results.values().clone(), |valid| results.values() & valid.inner()),
        None,
    ))
}
