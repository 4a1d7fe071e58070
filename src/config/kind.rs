//! Each catalog is of one kind, and has that kind's keys.

use std::{collections::BTreeMap, time::Duration};

use jiff::tz::TimeZone;
use serde::Deserialize;

use super::{CatalogConfig, Metastore, Secret, TableFormat, optional_duration};
use crate::{Error, Result, clock};

const LOCK_TIMEOUT: Duration = Duration::from_secs(180);
/// Half the life of a hold, which may be waiting with us.
const LONGEST_LOCK_TIMEOUT: Duration = Duration::from_secs(300);

/// The keys that [`CatalogConfig`] has no field for.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NewerKeys {
    #[serde(skip)]
    pub is_glue: bool,
    pub allowed_hosts: Option<Vec<String>>,
    pub catalog_id: Option<String>,
    pub conditional_alter: Option<bool>,
    pub kerberos_principal: Option<String>,
    pub lock: Option<bool>,
    #[serde(deserialize_with = "optional_duration")]
    pub lock_timeout: Option<Duration>,
    pub lock_time_zone: Option<String>,
    pub region: Option<String>,
    pub remote_signing: Option<bool>,
    #[serde(deserialize_with = "optional_duration")]
    pub request_timeout: Option<Duration>,
    pub sigv4_service: Option<String>,
    pub token_provider: Option<String>,
    pub vended_credentials: Option<bool>,
}

impl NewerKeys {
    pub(super) const NAMES: [&str; 13] = [
        "allowed_hosts",
        "catalog_id",
        "conditional_alter",
        "kerberos_principal",
        "lock",
        "lock_time_zone",
        "lock_timeout",
        "region",
        "remote_signing",
        "request_timeout",
        "sigv4_service",
        "token_provider",
        "vended_credentials",
    ];
}

/// Who says which tables exist, and where.
#[derive(Debug, Clone)]
pub(crate) enum CatalogKind {
    /// The directories of the warehouse.
    Warehouse,
    Rest(RestSettings),
    PaimonRest(RestSettings),
    Sql(SqlSettings),
    PaimonSql(SqlSettings),
    Hive(HiveSettings),
    Glue(GlueSettings),
}

#[derive(Debug, Clone)]
pub(crate) struct RestSettings {
    pub uri: Secret,
    /// As the server knows it. Empty: its only one.
    pub warehouse: String,
    pub http: HttpSettings,
    /// Where, beside the host of `uri`, the server may direct our requests.
    pub allowed_hosts: Vec<String>,
    /// Unset: where we have no credentials of our own.
    pub vended_credentials: Option<bool>,
    pub remote_signing: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct HttpSettings {
    pub login: Login,
    pub headers: BTreeMap<String, Secret>,
    pub signing: Option<Signing>,
    /// Of the signature.
    pub region: Option<String>,
    pub timeout: Duration,
}

#[derive(Debug, Clone)]
pub(crate) enum Login {
    Anonymous,
    Token(Secret),
    OAuth { credential: Secret, server: Option<String>, scope: Option<String> },
}

#[derive(Debug, Clone)]
pub(crate) enum Signing {
    SigV4 {
        service: String,
    },
    /// `credential` is `id:secret`.
    Dlf {
        credential: Secret,
        token: Option<Secret>,
        is_open_api: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SqlSettings {
    pub uri: Secret,
    /// The value of the column `catalog_name` or `catalog_key`.
    pub catalog_name: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub timeout: Duration,
    /// How long to wait for Paimon's lock. Unset: take none.
    pub lock: Option<Duration>,
    /// That of the writers' JVM. Unset: the call's.
    pub lock_zone: Option<TimeZone>,
}

#[derive(Debug, Clone)]
pub(crate) struct HiveSettings {
    pub uri: Secret,
    pub user: Option<String>,
    pub timeout: Duration,
    /// How long to wait for a lock. Unset: take none.
    pub lock: Option<Duration>,
    /// Whether an alter says what it expects the metadata file to be.
    pub conditional_alter: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct GlueSettings {
    pub uri: Option<Secret>,
    pub catalog_id: Option<String>,
    pub http: HttpSettings,
}

/// Each key that only some kinds take, whether it is set, and those kinds.
fn particular_keys(config: &CatalogConfig, newer: &NewerKeys) -> [(&'static str, bool, &'static [&'static str]); 20] {
    const REST: &[&str] = &["iceberg:rest", "paimon:rest"];
    const JDBC: &[&str] = &["iceberg:jdbc", "paimon:jdbc"];
    [
        ("token", config.token.is_some(), REST),
        ("credential", config.credential.is_some(), REST),
        ("oauth2_server_uri", config.oauth2_server_uri.is_some(), REST),
        ("scope", config.scope.is_some(), REST),
        ("headers", !config.headers.is_empty(), REST),
        ("vended_credentials", newer.vended_credentials.is_some(), REST),
        ("allowed_hosts", newer.allowed_hosts.is_some(), &["iceberg:rest"]),
        ("remote_signing", newer.remote_signing.is_some(), &["iceberg:rest"]),
        ("sigv4_service", newer.sigv4_service.is_some(), &["iceberg:rest"]),
        ("token_provider", newer.token_provider.is_some(), &["paimon:rest"]),
        ("region", newer.region.is_some(), &["iceberg:rest", "paimon:rest", "glue"]),
        ("catalog_id", newer.catalog_id.is_some(), &["glue"]),
        ("catalog_name", config.catalog_name.is_some(), JDBC),
        ("password", config.password.is_some(), JDBC),
        ("user", config.user.is_some(), &["iceberg:jdbc", "paimon:jdbc", "hive"]),
        ("lock", newer.lock.is_some(), &["hive", "paimon:jdbc"]),
        ("lock_time_zone", newer.lock_time_zone.is_some(), &["paimon:jdbc"]),
        ("lock_timeout", newer.lock_timeout.is_some(), &["hive", "paimon:jdbc"]),
        ("conditional_alter", newer.conditional_alter.is_some(), &["hive"]),
        (
            "request_timeout",
            newer.request_timeout.is_some(),
            &["iceberg:rest", "paimon:rest", "iceberg:jdbc", "paimon:jdbc", "hive", "glue"],
        ),
    ]
}

fn check_keys(kind: &str, config: &CatalogConfig, newer: &NewerKeys) -> Result<()> {
    if newer.kerberos_principal.is_some() {
        return Err(Error::unsupported("`kerberos_principal`: Kerberos is not supported for a Hive metastore")
            .advise("Leave out `uri`, and Lakeside maintains the Paimon tables of `warehouse` without commits"));
    }
    let stray = particular_keys(config, newer).into_iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind));
    let Some((key, _, kinds)) = stray else { return Ok(()) };
    let described = kinds.iter().map(|kind| match kind.split_once(':') {
        Some((format, metastore)) => format!("metastore = \"{metastore}\" for {format}"),
        None => format!("metastore = \"{kind}\""),
    });
    Err(Error::invalid(format!("`{key}` needs {}, and a `uri`", described.collect::<Vec<_>>().join(" or "))))
}

impl CatalogKind {
    pub(crate) fn is_s3_tables(&self) -> bool {
        let Self::Rest(RestSettings { http, warehouse, .. }) = self else { return false };
        // Glue's endpoint reaches it too, as `<account>:s3tablescatalog/<bucket>`.
        matches!(&http.signing, Some(Signing::SigV4 { service }) if service == "s3tables" || warehouse.contains("s3tablescatalog/"))
    }

    pub(crate) fn of(name: &str, config: &CatalogConfig, newer: &NewerKeys) -> Result<Self> {
        let is_paimon = config.format == Some(TableFormat::Paimon);
        let kind = match (config.metastore, &config.uri) {
            _ if newer.is_glue => "glue".to_owned(),
            (Metastore::Filesystem, _) | (_, None) => String::new(),
            (Metastore::Hive, _) => "hive".to_owned(),
            (other, _) => format!("{}:{}", if is_paimon { "paimon" } else { "iceberg" }, other.name()),
        };
        check_keys(&kind, config, newer)?;
        let wait = newer.lock_timeout.unwrap_or(LOCK_TIMEOUT);
        if wait > LONGEST_LOCK_TIMEOUT || newer.request_timeout.is_some_and(|timeout| timeout.is_zero()) {
            return Err(Error::invalid("`lock_timeout` must be at most 5 min, and `request_timeout` above 0"));
        }
        let (lock, timeout) =
            ((newer.lock != Some(false)).then_some(wait), newer.request_timeout.unwrap_or(Duration::from_secs(60)));
        if newer.is_glue {
            let http = HttpSettings {
                signing: Some(Signing::SigV4 { service: "glue".to_owned() }),
                ..HttpSettings::of(config, newer)?
            };
            return match is_paimon {
                true => Err(Error::unsupported("Paimon tables in Glue are not supported; Glue is for Iceberg tables")),
                false => {
                    Ok(Self::Glue(GlueSettings { uri: config.uri.clone(), catalog_id: newer.catalog_id.clone(), http }))
                }
            };
        }

        let Some(uri) = config.uri.clone() else { return Ok(Self::Warehouse) };
        let user = config.user.clone();
        match config.metastore {
            Metastore::Rest => {
                let settings = RestSettings {
                    uri,
                    warehouse: config.warehouse.clone(),
                    http: HttpSettings::of(config, newer)?,
                    allowed_hosts: newer.allowed_hosts.clone().unwrap_or_default(),
                    vended_credentials: newer.vended_credentials,
                    remote_signing: newer.remote_signing == Some(true),
                };
                Ok(if is_paimon { Self::PaimonRest(settings) } else { Self::Rest(settings) })
            }
            Metastore::Jdbc => {
                let catalog_name =
                    config.catalog_name.as_deref().unwrap_or(if is_paimon { "jdbc" } else { name }).to_owned();
                let lock_zone = newer.lock_time_zone.as_deref().map(clock::parse_zone).transpose()?;
                let settings =
                    SqlSettings { uri, catalog_name, user, password: config.password.clone(), timeout, lock, lock_zone };
                Ok(if is_paimon { Self::PaimonSql(settings) } else { Self::Sql(settings) })
            }
            Metastore::Hive if lock.is_none() && !is_paimon && newer.conditional_alter != Some(true) => {
                Err(Error::invalid("without `lock`, only a conditional alter keeps an Iceberg commit from replacing another")
                    .advise("Set conditional_alter = true if the metastore is Hive 2.3.10 or 4 (3.1 ignores it), or format = \"paimon\""))
            }
            Metastore::Hive => {
                let conditional_alter = newer.conditional_alter != Some(false);
                Ok(Self::Hive(HiveSettings { uri, user, timeout, lock, conditional_alter }))
            }
            Metastore::Filesystem => {
                Err(Error::invalid("`uri` needs metastore = \"hive\", \"jdbc\", \"rest\" or \"glue\""))
            }
        }
    }
}

impl HttpSettings {
    fn of(config: &CatalogConfig, newer: &NewerKeys) -> Result<Self> {
        let (login, signing) = match newer.token_provider.as_deref() {
            None | Some("bear" | "bearer") => {
                (Login::of(config)?, newer.sigv4_service.clone().map(|service| Signing::SigV4 { service }))
            }
            Some(provider @ ("dlf" | "dlf-openapi")) => {
                let credential = config.credential.clone().filter(|credential| credential.0.contains(':'));
                let credential = credential
                    .ok_or_else(|| Error::invalid("DLF needs an access key as `credential`, in the form id:secret"))?;
                let is_open_api = provider != "dlf"
                    || config.uri.as_ref().is_some_and(|uri| uri.0.to_lowercase().contains("dlfnext"));
                (Login::Anonymous, Some(Signing::Dlf { credential, token: config.token.clone(), is_open_api }))
            }
            Some(_) => return Err(Error::invalid("`token_provider` must be bear, dlf or dlf-openapi")),
        };
        let timeout = newer.request_timeout.unwrap_or(Duration::from_secs(120));
        Ok(Self { login, headers: config.headers.clone(), signing, region: newer.region.clone(), timeout })
    }
}

impl Login {
    fn of(config: &CatalogConfig) -> Result<Self> {
        let (server, scope) = (config.oauth2_server_uri.clone(), config.scope.clone());
        match (config.token.clone(), config.credential.clone()) {
            (Some(_), Some(_)) => Err(Error::invalid("give either `token` or `credential`")),
            (None, Some(credential)) => Ok(Self::OAuth { credential, server, scope }),
            _ if scope.is_some() || server.is_some() => {
                Err(Error::invalid("`scope` and `oauth2_server_uri` need a `credential`"))
            }
            (Some(token), None) if token.0.trim().is_empty() => Err(Error::invalid("`token` is empty")),
            (Some(token), None) => Ok(Self::Token(token)),
            (None, None) => Ok(Self::Anonymous),
        }
    }
}
