//! Finds, lists and alters the metastore's tables.

use std::sync::Arc;

use async_trait::async_trait;
use thrift::protocol::TType;

use super::{
    client::{Client, Failure, unless_thrown},
    entry::{Entry, METADATA_LOCATION},
    wire::{Value, record, text, text_map, texts},
};
use crate::{
    Result,
    catalog::{
        TableName,
        registry::{Place, Places, no_lake_table, no_such_database},
    },
    config::{HiveSettings, TableFormat},
};

/// Tables in one look-up.
const BATCH: usize = 100;

#[derive(Debug, Clone)]
pub(crate) struct Hive {
    pub(super) client: Arc<Client>,
    /// The catalog's `format`.
    only: Option<TableFormat>,
}

/// Without this, Hive 3 fails a whole batch for one insert-only table.
fn capabilities() -> Value {
    record([(1, Value::List(TType::I32, vec![Value::I32(2)]))])
}

fn names(list: &Value) -> Vec<String> {
    list.items_at(&[]).iter().filter_map(|name| name.text_at(&[])).map(str::to_owned).collect()
}

impl Hive {
    pub(crate) fn new(settings: &HiveSettings, only: Option<TableFormat>) -> Result<Self> {
        Ok(Self { client: Client::new(settings)?.into(), only })
    }

    pub(super) async fn entry(&self, database: &str, table: &str) -> Result<Option<Entry>> {
        let request = record([(1, text(database)), (2, text(table)), (3, capabilities())]);
        let Some(reply) = unless_thrown(self.client.ask("get_table_req", [(1, request)]).await, 2)? else {
            return Ok(None);
        };
        reply.at(&[1]).map(|table| Some(Entry(table.clone()))).ok_or_else(|| self.client.misspoke("it lacks the table"))
    }

    /// `None` also for a table of the other format.
    pub(super) async fn entry_of(&self, name: &TableName, format: TableFormat) -> Result<Option<Entry>> {
        let Some(entry) = self.entry(&name.database, &name.table).await? else { return Ok(None) };
        let found = entry.format(self.only).ok_or_else(|| no_lake_table(name))?;
        Ok((found == format).then_some(entry))
    }

    /// Keeps what `read` makes of each table of one database, which must exist, or of all.
    pub(super) async fn each_table<T>(
        &self,
        wanted: Option<&str>,
        read: impl Fn(Option<TableFormat>, &Entry) -> Option<T>,
    ) -> Result<Vec<T>> {
        let databases = match wanted {
            Some(database) => {
                unless_thrown(self.client.ask("get_database", [(1, text(database))]).await, 1)?
                    .ok_or_else(|| no_such_database(database))?;
                vec![database.to_owned()]
            }
            None => names(&self.client.ask("get_all_databases", []).await?),
        };
        let mut found = Vec::new();
        for database in databases {
            for batch in names(&self.client.ask("get_all_tables", [(1, text(&database))]).await?).chunks(BATCH) {
                let request = record([(1, text(&database)), (2, texts(batch)), (3, capabilities())]);
                // The database may have been dropped after it was listed.
                let reply = unless_thrown(self.client.ask("get_table_objects_by_name_req", [(1, request)]).await, 3)?;
                for entry in reply.iter().flat_map(|reply| reply.items_at(&[1])).cloned().map(Entry) {
                    found.extend(read(entry.format(self.only), &entry));
                }
            }
        }
        Ok(found)
    }

    /// Makes `entry` name the metadata file `to`, and stores it. Some versions refuse if the table no longer names `from`.
    pub(super) async fn repoint(&self, mut entry: Entry, from: &str, to: &str) -> Result<(), Failure> {
        entry.set_parameter(METADATA_LOCATION, Some(to));
        entry.set_parameter("previous_metadata_location", Some(from));
        let mut context = vec![("DO_NOT_UPDATE_STATS", "true")];
        if self.client.settings.conditional_alter {
            context.extend([("expected_parameter_key", METADATA_LOCATION), ("expected_parameter_value", from)]);
        }
        let (database, table) = entry.name();
        let arguments =
            [(1, text(database)), (2, text(table)), (3, entry.0.clone()), (4, record([(1, text_map(&context))]))];
        self.client.change("alter_table_with_environment_context", arguments).await.map(drop)
    }
}

/// Whether an alter was refused because the table names another metadata file.
pub(super) fn was_overtaken(failure: &Failure) -> bool {
    failure.thrown.is_some() && failure.error.message.contains("The table has been modified")
}

#[async_trait]
impl Places for Hive {
    async fn places(&self) -> Result<Vec<Place>> {
        let place = |format, entry: &Entry| {
            let (database, table) = entry.name();
            Some(Place { name: format!("{database}.{table}"), format, location: entry.location().ok()? })
        };
        self.each_table(None, place).await
    }
}
