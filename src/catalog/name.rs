//! Table names as Paimon spells them.

use std::fmt;

use crate::{Error, Result, paimon::MAIN_BRANCH};

/// `database.table`, or `database.table$branch_name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
    pub branch: Option<String>,
}

impl TableName {
    /// Splits at the first `.`, unless backticks enclose it.
    pub fn parse(text: &str) -> Result<Self> {
        let quoted = text.strip_prefix('`').and_then(|rest| rest.split_once("`."));
        let (database, table) = quoted.or_else(|| text.split_once('.')).ok_or_else(|| {
            Error::invalid(format!("the table name {text:?} has no database; write it as 'database.table'"))
        })?;
        let unquoted = table.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        Self::new(database, unquoted.unwrap_or(table)).map_err(|error| error.at(format!("table name {text:?}")))
    }

    /// `table` may end in `$branch_name`.
    pub fn new(database: &str, table: &str) -> Result<Self> {
        let (table, branch) = match table.split_once('$') {
            None => (table, None),
            Some((table, suffix)) => match suffix.strip_prefix("branch_").filter(|branch| !branch.contains('$')) {
                Some(branch) => (table, Some(branch)),
                None => {
                    return Err(Error::invalid(format!(
                        "${suffix} is a system table; name the table itself, or a branch as {table}$branch_NAME"
                    )));
                }
            },
        };
        [database, table].into_iter().chain(branch).try_for_each(check_part)?;
        Ok(Self { database: database.to_owned(), table: table.to_owned(), branch: branch.map(str::to_owned) })
    }

    /// With `$branch_main` if it has no branch, so that no table option can redirect it.
    pub(crate) fn with_explicit_branch(&self) -> Self {
        Self { branch: Some(self.branch.as_deref().unwrap_or(MAIN_BRANCH).to_owned()), ..self.clone() }
    }

    /// The name without its branch.
    pub fn qualified(&self) -> String {
        format!("{}.{}", self.database, self.table)
    }
}

/// Each part becomes a directory name, so none may lead elsewhere.
pub(crate) fn check_part(part: &str) -> Result<()> {
    let leads_elsewhere = part.starts_with('.') || part.contains("..") || part.contains(['/', '\\']);
    if part.trim().is_empty() || leads_elsewhere || part.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{part:?} is not a valid name: it must not be blank, start with `.`, or contain `..`, `/`, `\\` or a control character"
        )));
    }
    Ok(())
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.qualified())?;
        self.branch.iter().try_for_each(|branch| write!(f, "$branch_{branch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_the_first_dot() {
        let name = TableName::parse("db.a.b$branch_x").unwrap();
        assert_eq!((&*name.database, &*name.table, name.branch.as_deref()), ("db", "a.b", Some("x")));
        assert_eq!(TableName::parse("`d.b`.`t`").unwrap(), TableName::new("d.b", "t").unwrap());
    }

    #[test]
    fn names_that_lead_elsewhere_are_refused() {
        for text in [
            "",
            "t",
            "db.",
            ".t",
            "db..",
            "db..t",
            "db.../t",
            "../db.t",
            "db.a/b",
            "db.t$branch_..",
            "db.t$branch_",
            "db.t$files",
            "db.t\n",
        ] {
            assert!(TableName::parse(text).is_err(), "{text:?}");
        }
    }
}
