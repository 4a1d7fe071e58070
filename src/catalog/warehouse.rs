//! One catalog: the tables in a warehouse directory, or those that a registry names.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Table, TableName, connect,
    hadoop::HadoopTable,
    name::check_part,
    namespaces::Namespaces,
    registry::{self, RegisteredTable, Registry},
};
use crate::{
    Error, Result,
    config::{CatalogConfig, CatalogEntry, TableFormat},
    error::{did_you_mean, reason},
    iceberg::{self, MAIN_BRANCH},
    paimon,
    storage::{Layer, Location, Storage},
};

#[derive(Debug)]
pub struct Catalog {
    pub name: String,
    pub config: CatalogConfig,
    /// For a catalog with a `uri` it is only a hint, and the root directory if there is none.
    pub warehouse: Location,
    pub storage: Storage,
    registry: Option<Arc<dyn Registry>>,
    paimon_policy: Arc<paimon::Policy>,
    /// The same catalog under its `read_only_storage`.
    reader: Option<Box<Catalog>>,
}

impl Catalog {
    pub(super) fn new(entry: &CatalogEntry, layers: &[Layer]) -> Result<Self> {
        let mut catalog = Self::on(Storage::new(&entry.common, layers)?, entry)?;
        if !entry.common.read_only_storage.is_empty() {
            let mut reader = Self::on(Storage::for_reading(&entry.common, layers)?, entry)?;
            reader.config.storage.append(&mut reader.config.read_only_storage);
            catalog.reader = Some(Box::new(reader));
        }
        Ok(catalog)
    }

    fn on(storage: Storage, entry: &CatalogEntry) -> Result<Self> {
        let config = &entry.common;
        let registry = connect::registry(&entry.kind, &storage)?;
        let warehouse = match config.warehouse.as_str() {
            // A REST server may know its warehouses by name.
            text if registry.is_some() => Location::parse_normalised(text).or_else(|_| Location::parse("/"))?,
            "" => return Err(Error::invalid("`warehouse` is missing; give a directory or an object-store URI")),
            text => Location::parse_typed(text)?,
        };
        let external_locations = config.external_locations.iter().map(|text| Location::parse_typed(text));
        Ok(Self {
            reader: None,
            name: entry.name.clone(),
            config: config.clone(),
            warehouse,
            storage,
            registry,
            paimon_policy: Arc::new(paimon::Policy {
                metastore: config.metastore,
                quiet_period: config.quiet_period,
                external_locations: external_locations.collect::<Result<_>>()?,
                trust_table_external_paths: config.trust_table_external_paths,
            }),
        })
    }

    /// The catalog with the credentials that can only read, if it has such.
    pub fn for_reading(&self) -> &Self {
        self.reader.as_deref().unwrap_or(self)
    }

    pub async fn table(&self, name: &TableName) -> Result<Table> {
        match futures::try_join!(self.paimon_table(name), self.iceberg_table(name))? {
            (Some(table), None) => Ok(Table::Paimon(table)),
            (None, Some(table)) => Ok(Table::Iceberg(table)),
            (None, None) => match self.nested_table(name).await? {
                Some(table) => Ok(Table::Iceberg(table)),
                None => Err(self.no_such_table(name).await),
            },
            (Some(paimon), Some(iceberg)) => Err(Error::precondition(
                reason::AMBIGUOUS_TABLE,
                format!(
                    "{name} is both the Paimon table {} and the Iceberg table {}; choose one with \
                     format = \"paimon\" or format = \"iceberg\" in the catalog's configuration",
                    paimon.location, iceberg.location
                ),
            )),
        }
    }

    /// The tables of one database, or of all, sorted by name. Stray files and folders are passed over.
    /// A folder that cannot be looked into counts as a table, so that it fails alone, when it is opened.
    pub async fn tables(&self, database: Option<&str>) -> Result<Vec<(TableName, TableFormat, Location)>> {
        database.map(check_part).transpose()?;
        let mut tables = self.paimon_tables(database).await?;
        tables.extend(match &self.registry {
            Some(registry) => registry::tables(registry.as_ref(), database).await?,
            None if self.holds(TableFormat::Iceberg) => self.namespaces().tables(database).await?,
            None => Vec::new(),
        });
        tables.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(tables)
    }

    /// The names in the catalog's registry, if it has one. Unlike [`Catalog::tables`], this leaves out no broken table.
    pub async fn registered_names(&self, database: Option<&str>) -> Result<Option<Vec<TableName>>> {
        database.map(check_part).transpose()?;
        let Some(registry) = &self.registry else { return Ok(None) };
        registry.names(database).await.map(Some)
    }

    fn holds(&self, format: TableFormat) -> bool {
        self.config.format.is_none_or(|only| only == format)
            && (self.registry.is_none() || format == TableFormat::Iceberg)
    }

    async fn paimon_table(&self, name: &TableName) -> Result<Option<paimon::Table>> {
        if !self.holds(TableFormat::Paimon) {
            return Ok(None);
        }
        let location = self.paimon_database(&name.database)?.child(&name.table)?;
        let (storage, warehouse) = (&self.storage, Some(self.warehouse.clone()));
        let catalog = Arc::new(paimon::FileCatalog { storage: storage.clone(), warehouse, table: location.clone() });
        let branch = name.branch.as_deref();
        paimon::Table::open_in(catalog, storage, &self.paimon_policy, name.qualified(), location, branch).await
    }

    /// `a.b.t` splits at its first dot, but may be meant as Spark means it.
    async fn nested_table(&self, name: &TableName) -> Result<Option<iceberg::Table>> {
        let Some((levels, table)) = name.table.rsplit_once('.').filter(|(_, table)| !table.is_empty()) else {
            return Ok(None);
        };
        self.iceberg_table(&TableName {
            database: format!("{}.{levels}", name.database),
            table: table.to_owned(),
            ..name.clone()
        })
        .await
    }

    async fn iceberg_table(&self, name: &TableName) -> Result<Option<iceberg::Table>> {
        if !self.holds(TableFormat::Iceberg) {
            return Ok(None);
        }
        let (location, metadata, catalog): (_, _, Arc<dyn iceberg::TableCatalog>) = match self.registry.clone() {
            Some(registry) => {
                let Some(metadata) = registry.load(name).await? else { return Ok(None) };
                let catalog = RegisteredTable { registry, name: name.clone(), storage: self.storage.clone() };
                (Location::parse(&metadata.directory())?, metadata, Arc::new(catalog))
            }
            None => {
                let location = self.namespaces().table_directory(name).await?;
                let catalog = HadoopTable::new(&self.storage, location.clone(), self.config.metastore);
                let Some(metadata) = catalog.find().await? else { return Ok(None) };
                (location, metadata, Arc::new(catalog))
            }
        };
        Ok(Some(iceberg::Table {
            name: name.qualified(),
            branch: name.branch.as_deref().unwrap_or(MAIN_BRANCH).to_owned(),
            location,
            external_locations: self.paimon_policy.external_locations.clone(),
            storage: self.storage.clone(),
            metadata: Arc::new(metadata),
            catalog,
        }))
    }

    fn namespaces(&self) -> Namespaces<'_> {
        Namespaces { storage: &self.storage, warehouse: &self.warehouse }
    }

    /// Whether the warehouse has a directory for this nested Iceberg namespace.
    pub(crate) async fn has_nested_namespace(&self, database: &str) -> Result<bool> {
        self.namespaces().has_nested(database).await
    }

    fn paimon_database(&self, database: &str) -> Result<Location> {
        self.warehouse.child(&format!("{database}.db"))
    }

    async fn paimon_tables(&self, database: Option<&str>) -> Result<Vec<(TableName, TableFormat, Location)>> {
        if !self.holds(TableFormat::Paimon) {
            return Ok(Vec::new());
        }
        let databases = match database {
            Some(name) => vec![self.paimon_database(name)?],
            None => self.storage.list(&self.warehouse).await?.directories,
        };
        let mut candidates = Vec::new();
        for directory in &databases {
            let Some(database) = directory.name().strip_suffix(".db") else { continue };
            for location in self.storage.list(directory).await?.directories {
                if let Ok(name @ TableName { branch: None, .. }) = TableName::new(database, location.name()) {
                    candidates.push((name, TableFormat::Paimon, location));
                }
            }
        }
        stream::iter(candidates)
            .map(|table| async move {
                Ok(paimon::Table::exists(&self.storage, &table.2).await.unwrap_or(true).then_some(table))
            })
            .buffer_unordered(self.storage.concurrency(&self.warehouse))
            .try_filter_map(|table| async { Ok(table) })
            .try_collect()
            .await
    }

    async fn no_such_table(&self, name: &TableName) -> Error {
        let (siblings, place) = match &self.registry {
            Some(registry) => (registry.names(Some(&name.database)).await, format!("catalog {}", self.name)),
            None => {
                let tables = self.tables(Some(&name.database)).await;
                (tables.map(|tables| tables.into_iter().map(|table| table.0).collect()), self.warehouse.to_string())
            }
        };
        let mut advice = did_you_mean(&name.table, siblings.iter().flatten().map(|sibling| sibling.table.as_str()));
        if advice.is_empty() {
            advice = "; `lakeside list tables` shows those that do".to_owned();
        }
        let message = format!("table {} does not exist in {place}{advice}", name.qualified());
        Error::not_found(reason::TABLE_NOT_FOUND, message)
    }
}
