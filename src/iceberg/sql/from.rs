//! FROM and its joins.

use datafusion::logical_expr::{JoinType, LogicalPlanBuilder, Operator};
use sqlparser::ast::{
    BinaryOperator, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins,
};

use super::{
    binder::{Binder, Relation},
    error::{invalid, refuse},
    logic::Position,
    scope::{Named, Scope, qualified},
    syntax::{name_of, only_match, operands, same_name, simple_name},
    typed::Typed,
};
use crate::Result;

impl Binder {
    pub(crate) fn from(&self, tables: &[TableWithJoins]) -> Result<Relation> {
        let Some((first, others)) = tables.split_first() else {
            let plan = LogicalPlanBuilder::empty(true).build()?;
            return Ok(Relation { plan, columns: Vec::new(), correlated: Vec::new() });
        };
        let mut joined = self.joins(self.table(&first.relation)?, &first.joins)?;
        for next in others {
            // Spark's versions differ in whether a comma binds as tightly as a JOIN.
            if !next.joins.is_empty() {
                return refuse("a JOIN after a comma in FROM");
            }
            joined = self.join(joined, self.table(&next.relation)?, JoinType::Inner, &JoinConstraint::None)?;
        }
        Ok(joined)
    }

    fn table(&self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                version: None,
                with_ordinality: false,
                json_path: None,
                sample: None,
                with_hints,
                partitions,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                let name = simple_name(name).ok_or_else(|| self.unknown_table(&name.to_string()))?;
                aliased(self.view(name)?, Some(name), alias.as_ref())
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                aliased(self.inner_query(subquery, None)?, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.deeper(|| self.from(std::slice::from_ref(table_with_joins)))
            }
            other => refuse(format!("`{other}` in FROM")),
        }
    }

    fn joins(&self, first: Relation, joins: &[Join]) -> Result<Relation> {
        use JoinOperator as J;
        let Some((join, rest)) = joins.split_first() else { return Ok(first) };
        let (kind, constraint) = match &join.join_operator {
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
            J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
            J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
            J::FullOuter(on) => (JoinType::Full, on),
            J::Semi(on) | J::LeftSemi(on) => (JoinType::LeftSemi, on),
            J::Anti(on) | J::LeftAnti(on) => (JoinType::LeftAnti, on),
            _ => return refuse(format!("`{}`", join.to_string().trim())),
        };
        let joined = self.join(first, self.table(&join.relation)?, kind, constraint)?;
        self.deeper(|| self.joins(joined, rest))
    }

    fn join(
        &self,
        mut left: Relation,
        mut right: Relation,
        kind: JoinType,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let keeps_right = !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti);
        let (mut columns, conditions) = match constraint {
            JoinConstraint::None => (Vec::new(), vec![Typed::constant(true)]),
            JoinConstraint::On(sql) => {
                let scope = Scope::new([&left.columns[..], &right.columns[..]].concat());
                let parts = operands(sql, &BinaryOperator::And).into_iter();
                (Vec::new(), parts.map(|part| self.predicate(part, &scope, Position::Kept)).collect::<Result<_>>()?)
            }
            JoinConstraint::Using(names) => names
                .iter()
                .map(|name| self.using(name, &mut left.columns, &mut right.columns, kind))
                .collect::<Result<_>>()?,
            JoinConstraint::Natural => return refuse("NATURAL JOIN"),
        };
        columns.extend(left.columns);
        columns.extend(right.columns.into_iter().filter(|_| keeps_right));
        let conditions = conditions.into_iter().map(|condition| condition.expr);
        self.project(LogicalPlanBuilder::new(left.plan).join_on(right.plan, kind, conditions)?.build()?, columns)
    }

    /// The one column that stands for both sides, and their equality.
    fn using(
        &self,
        name: &ObjectName,
        left: &mut [Named],
        right: &mut [Named],
        kind: JoinType,
    ) -> Result<(Named, Typed)> {
        let name = simple_name(name).ok_or_else(|| invalid(format!("USING takes plain column names, not {name}")))?;
        let [left, right] = [left, right].map(|columns| {
            let matching = columns.iter_mut().filter(|column| !column.shadowed && same_name(&column.name, name));
            let column =
                only_match(matching, name)?.ok_or_else(|| invalid(format!("one side of the join has no `{name}`")))?;
            column.shadowed = true;
            Ok::<_, crate::Error>(column.value.clone())
        });
        let (left, right) = (left?, right?);
        let equal = self.compare(&left, Operator::Eq, &right)?;
        let merged = match kind {
            JoinType::Full => self.coalesce(&[left, right])?,
            JoinType::Right => right,
            _ => left,
        };
        Ok((Named::new(name, merged), equal))
    }
}

pub(crate) fn aliased(mut relation: Relation, name: Option<&str>, alias: Option<&TableAlias>) -> Result<Relation> {
    let renames = alias.map_or(&[][..], |alias| &alias.columns);
    if alias.is_some_and(|alias| alias.at.is_some()) || renames.iter().any(|column| column.data_type.is_some()) {
        return refuse("a table alias with types or AT");
    }
    if !renames.is_empty() && renames.len() != relation.columns.len() {
        return Err(invalid(format!("{} names are given for {} columns", renames.len(), relation.columns.len())));
    }
    for (column, rename) in relation.columns.iter_mut().zip(renames) {
        name_of(&rename.name)?.clone_into(&mut column.name);
    }
    let alias = alias.map(|alias| name_of(&alias.name)).transpose()?;
    Ok(Relation { columns: qualified(relation.columns, alias.or(name)), ..relation })
}
