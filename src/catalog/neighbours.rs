//! Finds another table in a table's directory, where its files would be taken for orphans.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::{
    TableName,
    registry::{Place, Places},
};
use crate::{Error, Result, config::TableFormat, error::reason, paimon::ListedTables, storage::Location};

/// A listing is used again for this many times as long as it took, so a run over all tables does not list for each.
/// The files of a table that is created meanwhile are too young to be orphans.
const REUSE: u32 = 10;

#[derive(Debug)]
pub(super) struct Neighbours {
    catalog: Arc<dyn Places>,
    listed: Mutex<Option<(Instant, Arc<[Place]>)>>,
}

impl Neighbours {
    pub(super) fn new(catalog: Arc<dyn Places>) -> Arc<Self> {
        Arc::new(Self { catalog, listed: Mutex::default() })
    }

    async fn all(&self) -> Result<Arc<[Place]>> {
        let mut listed = self.listed.lock().await;
        if let Some((_, places)) = listed.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Ok(places.clone());
        }
        let start = Instant::now();
        let places: Arc<[Place]> =
            self.catalog.places().await.map_err(|error| error.at("cannot list the table's neighbours"))?.into();
        *listed = Some((Instant::now() + start.elapsed() * REUSE, places.clone()));
        Ok(places)
    }

    /// A table with a view may have that in the catalog too, as an Iceberg table in the same directory.
    pub(super) async fn check_none(&self, name: &TableName, table: &Location, has_view: bool) -> Result<()> {
        let is_own = |place: &Place| {
            place.name.eq_ignore_ascii_case(&name.qualified())
                || (has_view && place.format == Some(TableFormat::Iceberg) && place.location == *table)
        };
        match self.all().await?.iter().find(|place| !is_own(place) && overlap(table, &place.location)) {
            None => Ok(()),
            Some(Place { name, location, .. }) => {
                let message = format!("the catalog has {name} at {location}, so its files could be taken for orphans");
                Err(Error::precondition(reason::SHARED_LOCATION, message)
                    .advise("Move one of the two tables, or drop the other from the catalog"))
            }
        }
    }
}

#[async_trait]
impl ListedTables for Neighbours {
    async fn directories(&self) -> Result<Vec<Location>> {
        let all = self.all().await?;
        Ok(all
            .iter()
            .filter(|place| place.format == Some(TableFormat::Paimon))
            .map(|place| place.location.clone())
            .collect())
    }
}

/// A table further up has files here only if we lie in a directory that tables make for themselves.
fn overlap(table: &Location, other: &Location) -> bool {
    let is_made_by_tables = |name: &str| {
        name.contains('=')
            || name.starts_with("bucket-")
            || ["data", "metadata", "manifest", "index", "statistics", "snapshot", "branch", "changelog"]
                .contains(&name)
    };
    other.may_be_within(table)
        || (table.may_be_within(other)
            && table
                .key()
                .parts()
                .nth(other.key().parts().count())
                .is_some_and(|part| is_made_by_tables(part.as_ref())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_overlap_where_one_may_have_files_in_the_other() {
        let overlap = |table, other| overlap(&Location::parse(table).unwrap(), &Location::parse(other).unwrap());
        for (table, other) in [
            ("/w/t", "/w/t"),
            ("oss://b/t", "s3://b/t"),
            ("az://c/t", "wasbs://c@a.blob.core.windows.net/t"),
            ("viewfs://m/x/db/t", "hdfs://a/y/db/t/z"),
            ("/w/t", "/w/t/x/y"),
            ("/w/t/data", "/w/t"),
            ("/w/t/day=1/x", "/w/t"),
            ("hdfs://service/t", "hdfs://host:9000/t/x"),
        ] {
            assert!(overlap(table, other), "{table} {other}");
        }
        for (table, other) in [
            ("/w/t", "/w/t2"),
            ("/w/t/inner", "/w/t"),
            ("s3://a/t", "s3://b/t"),
            ("oss://a/t", "oss://b/t"),
            ("viewfs://m/a.db/t", "hdfs://n/b.db/t"),
            ("az://a/t", "az://b/t"),
            ("/t", "hdfs://a/t"),
        ] {
            assert!(!overlap(table, other), "{table} {other}");
        }
    }
}
