//! Settings of one catalog, as its keys are written.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use serde::Deserialize;

use super::{Secret, optional_duration};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogConfig {
    /// A directory or an object-store URI.
    pub warehouse: String,
    /// Unset: each table's format is found from its directory.
    pub format: Option<TableFormat>,
    /// Who owns the tables. Storage cannot show that.
    pub metastore: Metastore,
    /// The catalog's REST server, SQL database or Hive metastore.
    pub uri: Option<Secret>,
    /// REST: a fixed bearer token.
    pub token: Option<Secret>,
    /// REST: OAuth client credentials, as `id:secret`.
    pub credential: Option<Secret>,
    /// REST: where `credential` buys tokens. Unset: `<uri>/v1/oauth/tokens`.
    pub oauth2_server_uri: Option<String>,
    /// REST: the OAuth scope. Unset: `catalog`.
    pub scope: Option<String>,
    /// REST: sent with every request to the catalog.
    pub headers: BTreeMap<String, Secret>,
    /// SQL: the name under which the writers know the catalog. Unset: its name here.
    pub catalog_name: Option<String>,
    /// SQL: these two replace those of `uri`.
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// Allow only listings and dry runs.
    pub read_only: bool,
    /// Procedures that are allowed only as dry runs.
    pub denied_procedures: Vec<String>,
    /// Refuse to race with a writer that committed more recently than this.
    #[serde(deserialize_with = "optional_duration")]
    pub quiet_period: Option<Duration>,
    /// Where, outside a table's own directory, its files may be deleted.
    pub external_locations: Vec<String>,
    /// Also allow the external paths that a table's own options declare.
    pub trust_table_external_paths: bool,
    /// Let a cloud client ask the machine for credentials when `storage` holds none.
    pub ambient_credentials: bool,
    /// The most storage requests under way at once.
    pub max_concurrent_requests: Option<usize>,
    /// The most storage requests begun in a second. Unset: no cap.
    pub max_requests_per_second: Option<NonZeroU32>,
    /// Keys of `object_store`'s S3, GCS and Azure clients.
    pub storage: BTreeMap<String, Secret>,
    /// Keys that replace those of `storage` where a row delete only reads. With them, it must ask for `acl=rw`.
    pub read_only_storage: BTreeMap<String, Secret>,
    /// What one row delete may use for its subqueries and its open files together.
    pub delete_memory_mb: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableFormat {
    Paimon,
    Iceberg,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metastore {
    /// The files are the truth: Paimon's filesystem catalog, or Iceberg's Hadoop catalog.
    #[default]
    #[serde(alias = "hadoop")]
    Filesystem,
    Hive,
    #[serde(alias = "sql")]
    Jdbc,
    Rest,
}

impl Metastore {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filesystem => "filesystem",
            Self::Hive => "hive",
            Self::Jdbc => "jdbc",
            Self::Rest => "rest",
        }
    }
}
