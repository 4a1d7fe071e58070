//! NOT, AND and OR, in three-valued logic.

use arrow::datatypes::DataType;
use datafusion::{
    logical_expr::{Case, LogicalPlan, LogicalPlanBuilder},
    prelude::{Expr, lit},
};

use super::typed::Typed;
use crate::{Result, iceberg::prune::Condition};

/// What is asked of a predicate. Under a WHERE, AND, OR and NOT, only one of its three results matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Position {
    /// Whether it is true. NULL may be given as false.
    Kept,
    /// Whether it is false. NULL may be given as true.
    Negated,
    Value,
}

impl Position {
    pub(crate) fn flipped_if(self, negated: bool) -> Self {
        match self {
            Self::Kept if negated => Self::Negated,
            Self::Negated if negated => Self::Kept,
            same => same,
        }
    }
}

pub(crate) fn negation(value: &Typed) -> Result<Typed> {
    let not = Typed::derived(Expr::Not(Box::new(value.expr.clone())), DataType::Boolean, &[value])?;
    Ok(not.known_as(Some(value.condition.clone().negated())))
}

pub(crate) fn negated_if(negated: bool, value: Typed) -> Result<Typed> {
    if negated { negation(&value) } else { Ok(value) }
}

pub(crate) fn all_of(parts: Vec<Typed>, position: Position) -> Result<Typed> {
    chain(parts, position, true)
}

pub(crate) fn any_of(parts: Vec<Typed>, position: Position) -> Result<Typed> {
    chain(parts, position, false)
}

pub(crate) fn chain(parts: Vec<Typed>, position: Position, is_and: bool) -> Result<Typed> {
    fn balanced(parts: &[Typed], is_and: bool) -> Expr {
        match parts.split_at(parts.len() / 2) {
            (_, []) => lit(is_and),
            ([], [only]) => only.expr.clone(),
            (left, right) if is_and => balanced(left, is_and).and(balanced(right, is_and)),
            (left, right) => balanced(left, is_and).or(balanced(right, is_and)),
        }
    }
    if let [only] = parts.as_slice() {
        return Ok(only.clone());
    }
    // As in `n <> 0 AND 1 / n > 2`, a part that can fail is evaluated only on the rows that are still undecided.
    let expr = if position != Position::Value && parts.iter().skip(1).any(|part| part.fallible) {
        let decides = match (is_and, position) {
            (true, Position::Kept) => Expr::is_not_true,
            (true, _) => Expr::is_false,
            (false, Position::Kept) => Expr::is_true,
            (false, _) => Expr::is_not_false,
        };
        let branches = parts.iter().map(|part| (Box::new(decides(part.expr.clone())), Box::new(lit(!is_and))));
        Expr::Case(Case::new(None, branches.collect(), Some(Box::new(lit(is_and)))))
    } else {
        balanced(&parts, is_and)
    };
    let conditions = parts.iter().map(|part| part.condition.clone()).collect();
    let condition = if is_and { Condition::And(conditions) } else { Condition::Or(conditions) };
    Ok(Typed::derived(expr, DataType::Boolean, &parts.iter().collect::<Vec<_>>())?.known_as(Some(condition)))
}

pub(crate) fn filtered(plan: LogicalPlan, conjuncts: Vec<Typed>) -> Result<LogicalPlan> {
    // The conjuncts that cannot fail also stand alone, so that the optimizer can join by them.
    let safe: Vec<Typed> = conjuncts.iter().filter(|part| !part.fallible).cloned().collect();
    let guarded = (safe.len() < conjuncts.len()).then_some(conjuncts);
    let mut builder = LogicalPlanBuilder::new(plan);
    for parts in [safe].into_iter().chain(guarded).filter(|parts| !parts.is_empty()) {
        builder = builder.filter(all_of(parts, Position::Kept)?.expr)?;
    }
    Ok(builder.build()?)
}
