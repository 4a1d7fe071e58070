//! The columns that names can refer to. Names are matched in any case, as in Spark.

use std::cell::RefCell;

use datafusion::prelude::Expr;

use super::{
    field::struct_field,
    syntax::{only_match, same_name},
    typed::Typed,
};
use crate::{
    Error, ErrorKind, Result,
    error::{did_you_mean, reason},
};

#[derive(Debug, Clone)]
pub(crate) struct Named {
    /// The name or alias of its table.
    pub qualifier: Option<String>,
    pub name: String,
    pub value: Typed,
    /// One side's copy of a `USING` column, which only its qualified name reaches.
    pub shadowed: bool,
}

impl Named {
    pub(crate) fn new(name: impl Into<String>, value: Typed) -> Self {
        Self { qualifier: None, name: name.into(), value, shadowed: false }
    }

    pub(crate) fn is_of(&self, table: &str) -> bool {
        self.qualifier.as_ref().is_some_and(|qualifier| same_name(qualifier, table))
    }
}

pub(crate) fn qualified(columns: Vec<Named>, table: Option<&str>) -> Vec<Named> {
    columns.into_iter().map(|column| Named { qualifier: table.map(str::to_owned), ..column }).collect()
}

pub(crate) struct Scope<'a> {
    pub columns: Vec<Named>,
    /// In a subquery's WHERE, the scope around the subquery. A name is looked for there only if it is not found here.
    pub outer: Option<&'a Scope<'a>>,
    /// Where aggregates are allowed, those found so far, each under its alias.
    pub aggregates: Option<RefCell<Vec<Expr>>>,
}

impl Scope<'_> {
    pub(crate) fn new(columns: Vec<Named>) -> Self {
        Self { columns, outer: None, aggregates: None }
    }

    /// `[table.]column[.field...]`
    pub(crate) fn resolve(&self, parts: &[&str]) -> Result<Typed> {
        for scope in [Some(self), self.outer].into_iter().flatten() {
            if let Some((column, fields)) = scope.find(parts)? {
                return fields.iter().try_fold(column.value.clone(), |value, field| struct_field(&value, field));
            }
        }
        let known = self.columns.iter().chain(self.outer.iter().flat_map(|outer| &outer.columns));
        let mut tables: Vec<&str> = known.clone().filter_map(|column| column.qualifier.as_deref()).collect();
        tables.dedup();
        let advice = match parts {
            [table, _, ..] if !tables.iter().any(|known| same_name(known, table)) => {
                format!("; the tables here are: {}", tables.join(", "))
            }
            _ => did_you_mean(parts.last().unwrap_or(&""), known.map(|column| column.name.as_str())),
        };
        let message = format!("there is no column `{}`{advice}", parts.join("."));
        Err(Error::new(ErrorKind::InvalidArgument, reason::UNKNOWN_COLUMN, message))
    }

    pub(crate) fn find<'p>(&self, parts: &'p [&'p str]) -> Result<Option<(&Named, &'p [&'p str])>> {
        if let [table, name, fields @ ..] = parts {
            let matching = self.columns.iter().filter(|column| column.is_of(table) && same_name(&column.name, name));
            if let Some(column) = only_match(matching, name)? {
                return Ok(Some((column, fields)));
            }
        }
        let Some((name, fields)) = parts.split_first() else { return Ok(None) };
        let matching = self.columns.iter().filter(|column| !column.shadowed && same_name(&column.name, name));
        Ok(only_match(matching, name)?.map(|column| (column, fields)))
    }
}
