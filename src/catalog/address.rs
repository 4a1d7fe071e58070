//! Flare's addresses, `dataos://depot:collection/dataset?acl=rw`. A depot is a catalog and a collection a database.

use std::str::FromStr;

use super::TableName;
use crate::{Error, Result};

const SCHEME: &str = "dataos://";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acl {
    Read,
    ReadWrite,
}

impl Acl {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::ReadWrite => "rw",
        }
    }
}

impl FromStr for Acl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = [Self::Read, Self::ReadWrite].into_iter().find(|acl| acl.name() == text);
        found.ok_or_else(|| Error::invalid(format!("acl must be r or rw, not {text:?}")))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub catalog: String,
    pub table: TableName,
    pub acl: Option<Acl>,
}

impl Address {
    pub fn is_one(text: &str) -> bool {
        text.starts_with(SCHEME)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let malformed =
            || Error::invalid(format!("{text:?} is not of the form {SCHEME}depot:collection/dataset[?acl=rw]"));
        let rest = text.trim().strip_prefix(SCHEME).ok_or_else(malformed)?;
        let (path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query)));
        let (catalog, path) = path.split_once(':').filter(|(catalog, _)| !catalog.is_empty()).ok_or_else(malformed)?;
        let (database, table) = path.split_once('/').ok_or_else(malformed)?;
        let acl = query.map(|query| query.strip_prefix("acl=").ok_or_else(malformed)?.parse()).transpose()?;
        Ok(Self { catalog: catalog.to_owned(), table: TableName::new(database, table)?, acl })
    }

    /// The table as a request names it.
    pub fn table_text(&self) -> String {
        let TableName { database, table, branch } = &self.table;
        let database = if database.contains('.') { format!("`{database}`") } else { database.clone() };
        let branch = branch.as_ref().map(|branch| format!("$branch_{branch}")).unwrap_or_default();
        format!("{database}.{table}{branch}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_a_catalog_a_table_and_the_access() {
        let address = Address::parse("dataos://lake:a.b/t?acl=rw").unwrap();
        assert_eq!((&*address.catalog, address.acl), ("lake", Some(Acl::ReadWrite)));
        assert_eq!(TableName::parse(&address.table_text()).unwrap(), address.table);
        for rest in
            [":db/t", "lake:db", "lake:db/a/b", "lake:../t", "lake:db/t?acl=w", "lake:db/t?acl=rw&x=1", "lake:db/t?"]
        {
            assert!(Address::parse(&format!("{SCHEME}{rest}")).is_err(), "{rest}");
        }
    }
}
