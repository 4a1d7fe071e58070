//! GROUP BY, HAVING and the aggregates whose result does not depend on the order of rows.

use std::sync::Arc;

use arrow::{
    array::AsArray,
    datatypes::{DataType, Float64Type, Int64Type},
};
use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    functions_aggregate::{
        count::{count, count_distinct},
        min_max::{max, min},
        sum::sum,
    },
    logical_expr::{LogicalPlan, LogicalPlanBuilder},
    prelude::Expr,
};

use super::{
    binder::Binder,
    compare::{comparable, decimal_type},
    error::{invalid, refuse},
    scope::Scope,
    typed::Typed,
    types::{is_atomic, type_name},
};
use crate::Result;

pub(crate) const AGGREGATES: [&str; 4] = ["count", "min", "max", "sum"];

/// Turns a float's bits into an integer of the same order, and back.
fn reorder(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// A value by which rows are told apart.
pub(crate) fn as_key(value: &Typed) -> Result<Typed> {
    if !is_atomic(&value.kind) {
        return refuse(format!("telling rows apart by a column of type {}", type_name(&value.kind)));
    }
    comparable(value)
}

impl Binder {
    pub(crate) fn aggregate_call(&self, name: &str, argument: &Typed, distinct: bool, scope: &Scope) -> Result<Typed> {
        let Some(found) = &scope.aggregates else {
            return Err(invalid(format!("the aggregate {name} is allowed only in a query's SELECT and HAVING")));
        };
        let compute = |function: fn(Expr) -> Expr, input: &Typed, kind: &DataType| {
            let (alias, result) = self.new_column(name, kind);
            found.borrow_mut().push(function(input.expr.clone()).alias(alias));
            result
        };
        let extreme = if name == "min" { min } else { max };
        match (name, &argument.kind) {
            ("count", _) if distinct => Ok(compute(count_distinct, &as_key(argument)?, &DataType::Int64)),
            ("count", _) => Ok(compute(count, argument, &DataType::Int64)),
            ("min" | "max", kind) if kind.is_floating() => {
                let double = comparable(&self.cast(argument, &DataType::Float64)?)?;
                let rank = Typed::call("rank", [&double], DataType::Int64, |[array]| {
                    Ok(Arc::new(
                        array.as_primitive::<Float64Type>().unary::<_, Int64Type>(|x| reorder(x.to_bits() as i64)),
                    ))
                })?;
                let found = Typed::call(
                    "unrank",
                    [&compute(extreme, &rank, &DataType::Int64)],
                    DataType::Float64,
                    |[array]| {
                        Ok(Arc::new(
                            array
                                .as_primitive::<Int64Type>()
                                .unary::<_, Float64Type>(|x| f64::from_bits(reorder(x) as u64)),
                        ))
                    },
                )?;
                self.cast(&found, kind)
            }
            ("min" | "max", DataType::Utf8) => {
                let bytes = self.cast(argument, &DataType::LargeBinary)?;
                self.cast(&compute(extreme, &bytes, &bytes.kind), &DataType::Utf8)
            }
            ("min" | "max", kind) if is_atomic(kind) => Ok(compute(extreme, argument, kind)),
            // DataFusion's sum of integers wraps around, and that of decimals has room not to.
            ("sum", kind) if kind.is_integer() && !distinct => {
                let total = compute(sum, &self.cast(argument, &decimal_type(20, 0)?)?, &decimal_type(30, 0)?);
                self.cast(&total, &DataType::Int64)
            }
            ("sum", DataType::Decimal128(precision, scale)) if !distinct => {
                Ok(compute(sum, argument, &decimal_type(i32::from(*precision) + 10, (*scale).into())?))
            }
            (_, kind) => refuse(format!("{name}({}{})", if distinct { "DISTINCT " } else { "" }, type_name(kind))),
        }
    }

    /// Groups the rows, and rewrites `outputs` to read the groups.
    pub(crate) fn group<'a>(
        &self,
        plan: LogicalPlan,
        keys: &[Typed],
        aggregates: Vec<Expr>,
        outputs: impl Iterator<Item = &'a mut Typed>,
    ) -> Result<LogicalPlan> {
        let (mut grouping, mut replacements) = (Vec::new(), Vec::new());
        for key in keys {
            let (name, column) = self.new_column("key", &key.kind);
            grouping.push(as_key(key)?.expr.alias(name));
            replacements.push((&key.expr, column.expr));
        }
        let grouped = LogicalPlanBuilder::new(plan).aggregate(grouping, aggregates)?;
        // Without keys there is one row even for no input, so a filter must not be pushed below. None passes a limit.
        let plan = if keys.is_empty() { grouped.limit(0, Some(1))? } else { grouped }.build()?;
        for output in outputs {
            let replace = |expr: Expr| match replacements.iter().find(|(key, _)| **key == expr) {
                Some((_, column)) => Ok(Transformed::new(column.clone(), true, TreeNodeRecursion::Jump)),
                None => Ok(Transformed::no(expr)),
            };
            output.expr = output.expr.clone().transform_down(replace)?.data;
            if let Some(name) =
                output.columns().iter().find(|name| !plan.schema().has_column_with_unqualified_name(name))
            {
                let name = name.rsplit_once('#').map_or(name.as_str(), |(label, _)| label);
                return Err(invalid(format!("`{name}` is neither in GROUP BY nor inside an aggregate")));
            }
        }
        Ok(plan)
    }
}
