//! AWS Glue: a parameter of each table names its Iceberg metadata file, and the table's version guards a change.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::{
    TableName,
    http::{Client, Failure, plain_url},
    pointer::{Pointer, Swap},
    registry::{Place, Places, listed_name, no_lake_table, no_such_database},
};
use crate::{
    Error, Result,
    config::{GlueSettings, TableFormat},
    iceberg::Metadata,
    storage::{AwsIdentity, Location, Storage},
};

const NOT_FOUND: &str = "EntityNotFoundException";
/// An update replaces the table, and takes only these of its fields.
const TABLE_INPUT: [&str; 13] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "ViewOriginalText",
    "ViewExpandedText",
    "TableType",
    "Parameters",
    "TargetTable",
];

#[derive(Debug, Clone)]
pub(crate) struct Glue {
    client: std::sync::Arc<Client>,
    endpoint: String,
    catalog_id: Option<String>,
}

fn is_iceberg(table: &Value) -> bool {
    table["Parameters"]["table_type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"))
}

impl Glue {
    pub(crate) fn new(settings: &GlueSettings, storage: &Storage) -> Result<Self> {
        let endpoint = match (&settings.uri, settings.http.region.clone()) {
            (Some(uri), _) => plain_url("uri", &uri.0)?.into(),
            (None, Some(region)) => AwsIdentity::endpoint("glue", &region),
            (None, None) => {
                let no_region = || Error::invalid("Glue needs a region; set the catalog's `region`, or AWS_REGION");
                AwsIdentity::endpoint("glue", &storage.aws_identity()?.region.ok_or_else(no_region)?)
            }
        };
        let client = Client::new(format!("Glue at {endpoint}"), &endpoint, &settings.http, storage)?.into();
        Ok(Self { client, endpoint, catalog_id: settings.catalog_id.clone() })
    }

    async fn call(&self, action: &str, mut request: Value) -> Result<Value, Failure> {
        if let Some(id) = &self.catalog_id {
            request["CatalogId"] = json!(id);
        }
        let post = |http: &reqwest::Client| {
            let post = http.post(&self.endpoint).header("X-Amz-Target", format!("AWSGlue.{action}"));
            post.header("Content-Type", "application/x-amz-json-1.1").body(request.to_string())
        };
        self.client.send(post, action.starts_with("Get")).await
    }

    /// Keeps what `read` makes of each item under `key`, on every page.
    async fn pages<T>(
        &self,
        action: &str,
        mut request: Value,
        key: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let (mut items, mut seen) = (Vec::new(), BTreeSet::new());
        loop {
            let page = self.call(action, request.clone()).await?;
            items.extend(
                page[key]
                    .as_array()
                    .ok_or_else(|| self.client.misspoke(format!("it lacks `{key}`")))?
                    .iter()
                    .filter_map(&read),
            );
            match page["NextToken"].as_str().filter(|next| !next.is_empty()) {
                None => return Ok(items),
                Some(next) if seen.insert(next.to_owned()) => request["NextToken"] = json!(next),
                Some(_) => return Err(self.client.misspoke("its pages go round in a circle").into()),
            }
        }
    }

    async fn each_table<T>(
        &self,
        wanted: Option<&str>,
        read: impl Fn(&str, &str, &Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let name = |item: &Value| item["Name"].as_str().map(str::to_owned);
        let databases = match wanted {
            Some(database) => vec![database.to_owned()],
            None => {
                self.pages("GetDatabases", json!({}), "DatabaseList", name).await.map_err(|failure| failure.error)?
            }
        };
        let mut tables = Vec::new();
        for database in databases {
            let read = |table: &Value| read(&database, &name(table)?, table);
            match self.pages("GetTables", json!({"DatabaseName": database}), "TableList", read).await {
                Ok(listed) => tables.extend(listed),
                Err(failure) if &*failure.name != NOT_FOUND => return Err(failure.error),
                Err(_) if wanted.is_some() => return Err(no_such_database(&database)),
                // It was dropped after it was listed.
                Err(_) => {}
            }
        }
        Ok(tables)
    }

    async fn table(&self, name: &TableName) -> Result<Option<Value>> {
        match self.call("GetTable", json!({"DatabaseName": name.database, "Name": name.table})).await {
            Ok(mut reply) => reply
                .get_mut("Table")
                .map(Value::take)
                .map(Some)
                .ok_or_else(|| self.client.misspoke("it lacks `Table`")),
            Err(failure) if &*failure.name == NOT_FOUND => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }
}

#[async_trait]
impl Places for Glue {
    async fn places(&self) -> Result<Vec<Place>> {
        let place = |database: &str, name: &str, table: &Value| {
            // Spark keeps the location of its own tables among the serde's parameters.
            let of_spark =
                table["StorageDescriptor"]["SerdeInfo"]["Parameters"]["path"].as_str().filter(|_| !is_iceberg(table));
            let location =
                Location::parse_normalised(of_spark.or(table["StorageDescriptor"]["Location"].as_str())?).ok()?;
            Some(Place {
                name: format!("{database}.{name}"),
                format: is_iceberg(table).then_some(TableFormat::Iceberg),
                location,
            })
        };
        self.each_table(None, place).await
    }
}

#[async_trait]
impl Pointer for Glue {
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>> {
        self.each_table(database, |database, name, table| is_iceberg(table).then(|| listed_name(database, name))?).await
    }

    async fn get(&self, name: &TableName) -> Result<Option<String>> {
        let Some(table) = self.table(name).await? else { return Ok(None) };
        let file = table["Parameters"]["metadata_location"].as_str().filter(|_| is_iceberg(&table));
        file.map(|file| Some(file.to_owned())).ok_or_else(|| no_lake_table(name))
    }

    async fn swap(&self, name: &TableName, from: &str, to: &Metadata) -> Result<Swap> {
        let Some(mut table) = self.table(name).await?.filter(|table| table["Parameters"]["metadata_location"] == from)
        else {
            return Ok(Swap::Lost);
        };
        table["Parameters"]["metadata_location"] = json!(to.file);
        table["Parameters"]["previous_metadata_location"] = json!(from);
        let version = table["VersionId"]
            .as_str()
            .ok_or_else(|| self.client.misspoke("the table has no `VersionId` to guard a commit"))?;
        let input: Map<_, _> =
            TABLE_INPUT.iter().filter_map(|key| Some(((*key).to_owned(), table.get(key)?.clone()))).collect();
        let update =
            json!({"DatabaseName": name.database, "TableInput": input, "VersionId": version, "SkipArchive": true});
        match self.call("UpdateTable", update).await {
            Ok(_) => Ok(Swap::Landed),
            Err(Failure { error, in_doubt: true, .. }) => Ok(Swap::Unknown(error)),
            Err(failure)
                if ["ConcurrentModificationException", "VersionMismatchException"].contains(&&*failure.name) =>
            {
                Ok(Swap::Lost)
            }
            Err(failure) => Err(failure.error),
        }
    }
}
