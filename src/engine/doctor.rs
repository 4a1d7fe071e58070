//! Tries each catalog and store as the procedures use them.

use std::collections::BTreeMap;

use super::{Secrets, guards::format_name, tables::existing_tables};
use crate::{
    Error, Result,
    catalog::{Catalog, Catalogs, Listed},
    config::ConfigFile,
    error::reason,
    storage::{Creation, Location, Storage},
};

pub(crate) struct Finding {
    pub catalog: String,
    pub check: String,
    /// What was seen, or what to fix.
    pub outcome: Result<String>,
}

pub(crate) async fn examine(config: &ConfigFile) -> Result<Vec<Finding>> {
    let secrets = Secrets::of(&config.common);
    let catalogs = Catalogs::from_file(config, &[]).map_err(|error| secrets.scrub(error))?;
    if catalogs.iter().next().is_none() {
        catalogs.get("")?;
    }
    let mut findings = Vec::new();
    for catalog in catalogs.iter() {
        let checks = examine_catalog(catalog).await.into_iter();
        let finding = |(check, outcome): (String, Result<String>)| Finding {
            catalog: catalog.name.clone(),
            check,
            outcome: outcome.map_err(|error| secrets.scrub(error)),
        };
        findings.extend(checks.map(finding));
    }
    Ok(findings)
}

async fn examine_catalog(catalog: &Catalog) -> Vec<(String, Result<String>)> {
    let listed = match catalog.registered(None).await.transpose() {
        Some(listed) => listed,
        None => existing_tables(catalog, None)
            .await
            .map(|tables| tables.into_iter().map(|(name, format, at)| (name, format, Some(at))).collect()),
    };
    let tables = match listed {
        Ok(tables) => tables,
        Err(error) if error.reason == reason::CATALOG_UNAVAILABLE => {
            return vec![(
                "list tables".to_owned(),
                Err(error.advise("Check `uri`, and that this machine may reach it")),
            )];
        }
        Err(error) => return vec![("list tables".to_owned(), Err(error))],
    };
    let mut checks = vec![("list tables".to_owned(), Ok(format!("{} found", tables.len())))];
    // One table stands for all of its format and store, or of its database where the listing gives no location.
    let group = |(name, format, location): &Listed| {
        (
            format_name(*format),
            location.as_ref().map_or(name.database.clone(), |location| location.store().authority.clone()),
        )
    };
    let mut places = BTreeMap::new();
    for listed in tables.iter().rev().map(|table| (group(table), table)).collect::<BTreeMap<_, _>>().into_values() {
        let table = catalog.listed_table(listed).await;
        if let Ok(table) = &table {
            places
                .entry(table.location().store().authority.clone())
                .or_insert((table.storage().clone(), table.location().clone()));
        }
        checks.push((format!("read {}", listed.0), table.map(|table| table.location().to_string())));
    }
    if tables.is_empty() && catalog.warehouse.parent().is_some() {
        places.insert(String::new(), (catalog.storage.clone(), catalog.warehouse.clone()));
    }
    for (storage, place) in places.into_values() {
        let entries = storage
            .list(&place)
            .await
            .map(|listing| format!("{} entries", listing.files.len() + listing.directories.len()));
        checks.push((format!("list {place}"), entries));
        if !catalog.config.read_only {
            checks.push((format!("write in {place}"), try_writing(&storage, &place).await));
        }
    }
    checks
}

async fn try_writing(storage: &Storage, directory: &Location) -> Result<String> {
    let file = directory.child(&format!("_lakeside-doctor-{}", uuid::Uuid::new_v4()))?;
    let first = storage.create(&file, "first").await.map_err(|error| error.at("cannot create a file"))?;
    let second = storage.create(&file, "second").await;
    let read = storage.read(&file).await;
    storage.delete(&file).await.map_err(|error| error.at(format!("cannot delete {file}")))?;
    if first == Creation::Taken || second? != Creation::Taken || read?.is_none_or(|bytes| bytes != "first") {
        return Err(Error::precondition(
            reason::STORAGE_FAILED,
            "the store lets a conditional create replace a file, so commits and tags are not safe",
        )
        .advise("Upgrade the store, or set `read_only` for this catalog"));
    }
    match storage.head(&file).await? {
        None => Ok("a conditional create and a delete work".to_owned()),
        Some(_) => {
            Err(Error::precondition(reason::STORAGE_FAILED, format!("{file} is still there after it was deleted")))
        }
    }
}
