//! An open table: one branch of it, with that branch's newest schema.

use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;

use super::{
    cache::Cache,
    catalog::PaimonCatalog,
    format::{
        file_names::{MAIN_BRANCH, branch_directory, numbered},
        layout::Layout,
        options::Options,
        schema::Schema,
    },
    metastore::{ListedTables, ServedHistory, TableMetastore, ViewCatalogs},
};
use crate::{
    Error, Result,
    config::Metastore,
    error::{did_you_mean, reason},
    storage::{FileInfo, Listing, Location, Storage},
};

/// What the catalog's configuration says about its tables.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub metastore: Metastore,
    pub quiet_period: Option<Duration>,
    pub external_locations: Vec<Location>,
    pub trust_table_external_paths: bool,
}

/// Who, beside its files, has a say in a table.
pub(crate) struct Owners {
    pub catalog: Arc<dyn PaimonCatalog>,
    /// Unset without one, or if the configuration names it but gives no `uri`.
    pub metastore: Option<Arc<dyn TableMetastore>>,
    pub listed_tables: Option<Arc<dyn ListedTables>>,
    pub view_catalogs: Arc<ViewCatalogs>,
}

/// Opened for one call, and cheap to clone. What it caches goes with it.
#[derive(Debug, Clone)]
pub struct Table {
    /// As "database.table".
    pub name: Arc<str>,
    pub branch: Arc<str>,
    /// The table's directory, which is also the main branch's.
    pub location: Location,
    pub storage: Storage,
    pub policy: Arc<Policy>,
    /// Its options include the call's overrides.
    pub schema: Arc<Schema>,
    pub layout: Arc<Layout>,
    pub(super) catalog: Arc<dyn PaimonCatalog>,
    pub(super) metastore: Option<Arc<dyn TableMetastore>>,
    pub(super) listed_tables: Option<Arc<dyn ListedTables>>,
    pub(super) view_catalogs: Arc<ViewCatalogs>,
    pub(super) cache: Arc<Cache>,
    /// The stored options of the main branch, which are those of the table's bare name.
    pub(super) main_options: Arc<Options>,
    /// The option `branch` chose the branch, and not the table's name.
    pub(super) is_redirected: bool,
}

impl Table {
    /// `None` if there is no Paimon table at the location. Without a `branch`, the table's option of that name decides.
    pub(crate) async fn open_in(
        Owners { catalog, metastore, listed_tables, view_catalogs }: Owners,
        storage: &Storage,
        policy: &Arc<Policy>,
        name: String,
        location: Location,
        branch: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(mut schema) = newest_schema(storage, &location).await? else { return Ok(None) };
        if let Some(server) = metastore.as_ref().and_then(|metastore| metastore.history()) {
            schema.options = server.schema().1.clone();
        }
        let table = Self {
            name: name.into(),
            branch: MAIN_BRANCH.into(),
            layout: Arc::new(Layout::new(&location, &schema, &TimeZone::UTC)?),
            location,
            storage: storage.clone(),
            policy: policy.clone(),
            main_options: Arc::new(schema.options.clone()),
            schema: Arc::new(schema),
            catalog,
            metastore,
            listed_tables,
            view_catalogs,
            cache: Arc::default(),
            is_redirected: false,
        };
        match branch {
            Some(branch) => table.on_branch(branch).await.map(Some),
            None => table.by_bare_name().await.map(Some),
        }
    }

    pub async fn exists(storage: &Storage, location: &Location) -> Result<bool> {
        Ok(!schema_files(storage, location).await?.is_empty())
    }

    /// The same table on another branch, with that branch's stored options.
    pub async fn on_branch(self, branch: &str) -> Result<Self> {
        if branch == &*self.branch && !self.is_redirected {
            return Ok(self);
        }
        let Some(mut schema) = newest_schema(&self.storage, &self.branch_directory(branch)?).await? else {
            let branches = self.branches().await?;
            let advice = did_you_mean(branch, branches.iter().map(|name| &**name));
            return Err(Error::not_found(
                reason::BRANCH_NOT_FOUND,
                format!("{} has no branch {branch:?}{advice}", self.name),
            ));
        };
        if branch == MAIN_BRANCH && self.served_history().is_some() {
            schema.options = Options::clone(&self.main_options);
        }
        // Writers under the table's bare name reach this branch with the table's options.
        if branch != MAIN_BRANCH && branch == self.default_branch() {
            schema.options = schema.options.applied_to(&self.main_options);
        }
        Ok(Self { branch: branch.into(), schema: Arc::new(schema), is_redirected: false, ..self })
    }

    /// The branch that Java reads and writes under the table's bare name.
    pub(crate) fn default_branch(&self) -> &str {
        branch_option(&self.main_options).unwrap_or(MAIN_BRANCH)
    }

    /// The table as its name without `$branch_` means it.
    pub(super) async fn by_bare_name(self) -> Result<Self> {
        let branch = self.default_branch().to_owned();
        self.redirected_to(&branch).await.map_err(|error| error.at("its option `branch`"))
    }

    /// As in Java, an option changes the branch but the table's options still apply.
    async fn redirected_to(self, branch: &str) -> Result<Self> {
        let table = self.on_branch(branch).await?;
        if branch == MAIN_BRANCH {
            return Ok(table);
        }
        let schema = Schema { options: table.main_options.applied_to(table.options()), ..Schema::clone(&table.schema) };
        Ok(Self { schema: Arc::new(schema), is_redirected: true, ..table })
    }

    /// Whether the caller named the table, and not one of its other branches.
    pub(super) fn is_named_whole(&self) -> bool {
        self.is_redirected || &*self.branch == MAIN_BRANCH
    }

    pub(super) fn served_history(&self) -> Option<&dyn ServedHistory> {
        self.metastore.as_ref()?.history()
    }

    /// Whether it publishes Iceberg metadata.
    pub(crate) fn has_view(&self) -> bool {
        self.main_options
            .get("metadata.iceberg.storage")
            .is_some_and(|storage| !storage.trim().eq_ignore_ascii_case("disabled"))
    }

    /// Spells partition directories as a writer in `zone` does.
    pub fn in_zone(self, zone: &TimeZone) -> Result<Self> {
        Ok(Self { layout: Arc::new(Layout::new(&self.location, &self.schema, zone)?), ..self })
    }

    /// Applies a procedure's `options` argument, in which `branch` selects a branch.
    pub async fn with_options(self, text: Option<&str>) -> Result<Self> {
        let overrides = Options::parse(text.unwrap_or_default())?;
        let table = match branch_option(&overrides) {
            None => self,
            Some(branch) if branch == &*self.branch => self,
            Some(branch) if self.is_named_whole() => self.redirected_to(branch).await?,
            Some(branch) => {
                return Err(Error::invalid(format!(
                    "the table's name says branch {}, but `options` says {branch}",
                    self.branch
                )));
            }
        };
        let schema = Schema { options: table.options().overridden_by(&overrides)?, ..Schema::clone(&table.schema) };
        Ok(Self { schema: Arc::new(schema), ..table })
    }

    pub fn options(&self) -> &Options {
        &self.schema.options
    }

    pub fn branch_directory(&self, branch: &str) -> Result<Location> {
        branch_directory(&self.location, branch)
    }

    /// `main`, then the others by name.
    ///
    /// Java lets a name have a `/`, which puts the branch's files in a directory further down.
    pub async fn branches(&self) -> Result<Vec<Arc<str>>> {
        const OWN_DIRECTORIES: [&str; 5] = ["schema", "snapshot", "tag", "changelog", "consumer"];
        let top = self.location.join("branch")?;
        let (mut level, mut names) = (self.list_named(&top, "branch-").await?.directories, Vec::<Arc<str>>::new());
        while !level.is_empty() {
            let list = |table: Table, directory: Location| async move {
                let (listing, is_empty) =
                    tokio::try_join!(table.list_named(&directory, ""), table.storage.has_only_markers(&directory))?;
                Ok((if is_empty { Listing::default() } else { listing }, directory))
            };
            for (listing, directory) in self.all(std::mem::take(&mut level), list).await? {
                let has_schema = listing.directories.iter().any(|below| below.name() == "schema");
                let is_own = |below: &Location| OWN_DIRECTORIES.contains(&below.name());
                if listing.directories.iter().any(is_own) {
                    names.extend(
                        directory.relative_to(&top).and_then(|path| path.strip_prefix("branch-")).map(Arc::from),
                    );
                }
                level.extend(listing.directories.into_iter().filter(|below| !(has_schema && is_own(below))));
            }
        }
        names.retain(|name| &**name != MAIN_BRANCH);
        names.sort();
        names.insert(0, MAIN_BRANCH.into());
        Ok(names)
    }

    /// The entries of a directory that start with `prefix`. One that we cannot open may keep files alive, so it stops us.
    pub(super) async fn list_named(&self, directory: &Location, prefix: &str) -> Result<Listing> {
        let mut listing = self.storage.list(directory).await?;
        if let Some(name) = listing.unspellable.iter().find(|name| name.starts_with(prefix)) {
            return Err(Error::unsupported(format!(
                "the name of {directory}/{name} has a control character or is not UTF-8; rename it or delete it"
            )));
        }
        listing.files.retain(|file| file.location.name().starts_with(prefix));
        listing.directories.retain(|below| below.name().starts_with(prefix));
        Ok(listing)
    }
}

/// Java takes a blank name for the main branch.
fn branch_option(options: &Options) -> Option<&str> {
    options.get("branch").map(|branch| if branch.trim().is_empty() { MAIN_BRANCH } else { branch })
}

/// The schema files of a table or branch directory, oldest first.
pub(super) async fn schema_files(storage: &Storage, directory: &Location) -> Result<Vec<(i64, FileInfo)>> {
    Ok(numbered(storage.list(&directory.join("schema")?).await?.files, "schema-"))
}

pub(super) async fn read_schema(storage: &Storage, file: &Location) -> Result<Option<Schema>> {
    storage.read(file).await?.map(|json| Schema::decode(&json).map_err(|error| error.at(file))).transpose()
}

pub(super) async fn newest_schema(storage: &Storage, directory: &Location) -> Result<Option<Schema>> {
    match schema_files(storage, directory).await?.last() {
        Some((_, file)) => read_schema(storage, &file.location).await,
        None => Ok(None),
    }
}

/// Every external path that any schema of any branch of the table at `location` declares under these options.
pub(super) async fn declared_external_paths(
    storage: &Storage,
    location: &Location,
    keys: &[&str],
) -> Result<Vec<Location>> {
    let mut directories = storage.list(&location.join("branch")?).await?.directories;
    directories.push(location.clone());
    let mut paths = Vec::new();
    for directory in &directories {
        for (_, file) in schema_files(storage, directory).await? {
            let options = read_schema(storage, &file.location).await?.map(|schema| schema.options).unwrap_or_default();
            paths.extend(
                keys.iter()
                    .flat_map(|key| options.external_paths(key))
                    .filter_map(|path| Location::parse_normalised(path).ok()),
            );
        }
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}
