//! Table names as Spark spells them: `[catalog.]namespace[.namespace…].table`, each part perhaps in backticks.

use crate::{
    Error, Result,
    catalog::{Catalogs, TableName},
    config::DEFAULT_CATALOG,
};

/// `called` is the catalog that the call names, or empty.
pub(super) fn resolve(text: &str, catalogs: &Catalogs, called: &str) -> Result<TableName> {
    let invalid = |why: &str| Error::invalid(format!("the table name {text:?} {why}"));
    let parts = parts(text).ok_or_else(|| invalid("has an empty part, or a backtick out of place"))?;
    // A warehouse gets this name if it is given none, and many namespaces have it too.
    let is_catalog = |name: &str| (name != DEFAULT_CATALOG || name == called) && catalogs.get(name).is_ok();
    let own = &catalogs.get(called)?.name;
    let parts = match &parts[..] {
        [first, _, _, ..] if is_catalog(first) && first != own => {
            return Err(invalid(&format!(
                "is in catalog {first}, but the call is in {own}; write CALL {first}.system.…"
            )));
        }
        [first, rest @ ..] if rest.len() > 1 && is_catalog(first) => rest,
        all => all,
    };
    match parts {
        [namespace @ .., table] if !namespace.is_empty() => {
            TableName::new(&namespace.join("."), table).map_err(|error| error.at(format!("table name {text:?}")))
        }
        _ => Err(invalid("has no database; write it as 'database.table'")),
    }
}

fn parts(text: &str) -> Option<Vec<String>> {
    let (mut parts, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (position, character) in text.char_indices().chain([(text.len(), '.')]) {
        is_quoted ^= character == '`';
        if character == '.' && !is_quoted {
            parts.push(unquoted(text.get(start..position)?.trim())?);
            start = position + 1;
        }
    }
    (!is_quoted).then_some(parts)
}

fn unquoted(part: &str) -> Option<String> {
    let name = match part.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) {
        Some(inner) if !inner.replace("``", "").contains('`') => inner.replace("``", "`"),
        None if !part.contains('`') => part.to_owned(),
        _ => return None,
    };
    Some(name).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_first_part_is_a_catalog_only_if_it_can_be() {
        let config = Config::from_warehouses(&["lake=/a", "other=/b", "/c"]).unwrap();
        let catalogs = Catalogs::new(&config, &[]).unwrap();
        let found = |text, called| resolve(text, &catalogs, called).map(|name| (name.database, name.table));
        for (text, called, database, table) in [
            ("lake.db.t", "lake", "db", "t"),
            ("lake.t", "lake", "lake", "t"),
            ("a.b.t", "lake", "a.b", "t"),
            ("default.b.t", "lake", "default.b", "t"),
            ("default.b.t", "default", "b", "t"),
            ("`lake` . `d``b`.`t.1`", "lake", "d`b", "t.1"),
        ] {
            assert_eq!(found(text, called).unwrap(), (database.to_owned(), table.to_owned()), "{text}");
        }
        for text in ["other.db.t", "t", "db..t", "`db.t", "d`b`.t", "`..`.t", ""] {
            assert!(found(text, "lake").is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_parts_survive_quoting(names in prop::collection::vec("[a.` é]{1,5}", 1..4)) {
            let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.replace('`', "``"))).collect();
            prop_assert_eq!(parts(&quoted.join(".")), Some(names));
        }
    }
}
