//! A database's address, as PyIceberg or Java's `JdbcCatalog` is given it.

use reqwest::Url;

use crate::{
    Error, Result,
    catalog::registry::escaped,
    config::{Secret, SqlSettings},
};

const POSTGRES_PARAMETERS: [&str; 8] =
    ["user", "password", "sslmode", "sslrootcert", "sslcert", "sslkey", "options", "application_name"];

/// Those of Java's driver that say nothing to ours.
const MYSQL_IGNORED: [&str; 6] = [
    "characterEncoding",
    "useUnicode",
    "serverTimezone",
    "connectionTimeZone",
    "allowPublicKeyRetrieval",
    "autoReconnect",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Debug)]
pub(crate) struct Database {
    pub dialect: Dialect,
    /// As sqlx takes it.
    pub url: Secret,
    /// As errors name it.
    pub shown: String,
}

impl Database {
    pub(crate) fn parse(config: &SqlSettings) -> Result<Self> {
        let uri = config.uri.0.trim();
        // In SQLAlchemy's spelling, an absolute path makes a fourth slash.
        let file = ["jdbc:sqlite:file:", "jdbc:sqlite:", "sqlite:///"].iter().find_map(|start| uri.strip_prefix(start));
        if let Some(file) = file {
            return match config.user.is_some() || config.password.is_some() {
                true => Err(Error::invalid("SQLite takes no `user` or `password`")),
                false => Self::sqlite(file),
            };
        }
        let (scheme, rest) = uri.strip_prefix("jdbc:").unwrap_or(uri).split_once("://").unwrap_or_default();
        let url = |scheme: &str| Url::parse(&format!("{scheme}://{rest}")).ok().filter(Url::has_host);
        match (scheme.split('+').next(), url("postgres").zip(url("mysql"))) {
            (_, Some((url, _))) if url.path().contains('@') || url.fragment().is_some() => {
                Err(Error::invalid("`uri` seems to hold a password with `/` or `#`; give it as `password` instead"))
            }
            (Some("postgres" | "postgresql"), Some((url, _))) => Self::postgres(url, config),
            (Some("mysql" | "mariadb"), Some((_, url))) => Self::mysql(url, config),
            _ => Err(Error::invalid(
                "`uri` must name a PostgreSQL, MySQL or SQLite database, as postgresql://host:5432/database, \
                 mysql://host:3306/database or sqlite:////absolute/path.db, or the same in JDBC's spelling",
            )),
        }
    }

    fn sqlite(file: &str) -> Result<Self> {
        let path = std::path::absolute(file).ok().filter(|_| !file.contains('?') && file != ":memory:");
        let path = path.ok_or_else(|| Error::invalid("`uri` must name an SQLite file, without parameters"))?;
        let parts: Vec<String> = path.to_string_lossy().split('/').map(escaped).collect();
        Ok(Self {
            dialect: Dialect::Sqlite,
            url: Secret(format!("sqlite://{}", parts.join("/"))),
            shown: format!("the SQLite catalog at {}", path.display()),
        })
    }

    fn postgres(mut url: Url, config: &SqlSettings) -> Result<Self> {
        let mut parameters = Vec::new();
        for (key, value) in url.query_pairs().into_owned() {
            parameters.push(match key.as_str() {
                "currentSchema" => ("options[search_path]".to_owned(), value),
                known if POSTGRES_PARAMETERS.contains(&known) => (key, value),
                // The name is not shown: it may be the rest of a password that was not escaped.
                _ => {
                    let known = POSTGRES_PARAMETERS.join(", ");
                    return Err(Error::invalid(format!(
                        "`uri` may have only these parameters: {known}, currentSchema"
                    )));
                }
            });
        }
        parameters.extend(config.user.clone().map(|user| ("user".to_owned(), user)));
        parameters.extend(config.password.clone().map(|password| ("password".to_owned(), password.0)));
        url.query_pairs_mut().clear().extend_pairs(parameters);
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(5432));
        Ok(Self {
            shown: format!("the PostgreSQL catalog at {host}:{port}{}", url.path()),
            url: Secret(url.into()),
            dialect: Dialect::Postgres,
        })
    }

    fn mysql(mut url: Url, config: &SqlSettings) -> Result<Self> {
        let (mut user, mut password, mut parameters) = (config.user.clone(), config.password.clone(), Vec::new());
        for (key, value) in url.query_pairs().into_owned() {
            match (key.as_str(), value.as_str()) {
                ("user", _) => user = user.or(Some(value)),
                ("password", _) => password = password.or(Some(Secret(value))),
                ("useSSL", "false") => parameters.insert(0, ("ssl-mode", "disabled".to_owned())),
                ("useSSL", _) => parameters.insert(0, ("ssl-mode", "required".to_owned())),
                ("sslMode" | "ssl-mode", _) => parameters.push(("ssl-mode", value)),
                ("ssl-ca", _) => parameters.push(("ssl-ca", value)),
                (ignored, _) if MYSQL_IGNORED.contains(&ignored) => {}
                _ => {
                    let known = format!("user, password, useSSL, sslMode, ssl-ca, {}", MYSQL_IGNORED.join(", "));
                    return Err(Error::invalid(format!("`uri` may have only these parameters: {known}")));
                }
            }
        }
        url.query_pairs_mut().clear().extend_pairs(parameters);
        user.into_iter().for_each(|user| _ = url.set_username(&escaped(&user)));
        password.into_iter().for_each(|password| _ = url.set_password(Some(&escaped(&password.0))));
        let shown = format!(
            "the MySQL catalog at {}:{}{}",
            url.host_str().unwrap_or_default(),
            url.port().unwrap_or(3306),
            url.path()
        );
        Ok(Self { dialect: Dialect::MySql, shown, url: Secret(url.into()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(uri: &str) -> Result<Database> {
        Database::parse(&SqlSettings { uri: Secret(uri.to_owned()), ..SqlSettings::default() })
    }

    #[test]
    fn addresses_are_read_as_pyiceberg_and_java_spell_them() {
        for (uri, url) in [
            ("sqlite:////w/a b.db", "sqlite:///w/a%20b.db"),
            ("jdbc:sqlite:file:/w/c.db", "sqlite:///w/c.db"),
            ("postgresql+psycopg2://u:hunter2@h/d?sslmode=require", "postgres://u:hunter2@h/d?sslmode=require"),
            (
                "jdbc:mysql://h/d?user=u&password=hunter2%25&useSSL=false&useUnicode=true",
                "mysql://u:hunter2%25@h/d?ssl-mode=disabled",
            ),
            ("jdbc:postgresql://h:1/d?password=hunter2", "postgres://h:1/d?password=hunter2"),
        ] {
            let database = parse(uri).unwrap();
            assert_eq!(database.url.0, url);
            assert!(!format!("{database:?}").contains("hunter2"));
        }
        for uri in ["", "sqlite:///:memory:", "postgresql:///d", "postgresql://h/d?ssl=true", "postgresql://u:1/x@h/d"]
        {
            assert!(parse(uri).is_err(), "{uri}");
        }
    }
}
