//! Where requests go, by what the server's `/v1/config` says.

use std::fmt;

use reqwest::Url;
use serde_json::Value;

use crate::{
    Error, Result,
    catalog::{TableName, http::plain_url, registry::escaped},
};

pub(super) const LIST_NAMESPACES: &str = "GET /v1/{prefix}/namespaces";
pub(super) const LIST_TABLES: &str = "GET /v1/{prefix}/namespaces/{namespace}/tables";
pub(super) const LOAD_TABLE: &str = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}";
pub(super) const UPDATE_TABLE: &str = "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}";

/// The configured server, and the other hosts that may be sent its requests and so its secrets.
#[derive(Debug)]
pub(super) struct Home {
    uri: Url,
    /// One without a port stands for all its ports.
    allowed: Vec<(String, Option<u16>)>,
}

impl Home {
    pub(super) fn new(uri: &str, allowed_hosts: &[String]) -> Result<Self> {
        let unfit = || Error::invalid("each of `allowed_hosts` must be a host or a host:port, without a wildcard");
        let allowed = allowed_hosts.iter().map(|text| host_and_port(text).ok_or_else(unfit));
        Ok(Self { uri: plain_url("uri", uri)?, allowed: allowed.collect::<Result<_>>()? })
    }

    /// The server's own `uri`, or why it is not followed.
    pub(super) fn follow(&self, text: &str) -> Result<Url, String> {
        let uri = plain_url("uri", text).ok().filter(|uri| uri.fragment().is_none());
        let uri = uri.ok_or("is not a plain http or https URL")?;
        // Another port can be another service, or the inner side of a port mapping.
        let is_home = (uri.host(), uri.port()) == (self.uri.host(), self.uri.port());
        let names = |(host, port): &(String, Option<u16>)| {
            uri.host_str() == Some(host.as_str()) && port.is_none_or(|port| uri.port_or_known_default() == Some(port))
        };
        if self.uri.scheme() == "https" && uri.scheme() != "https" {
            Err(format!("is {uri}, which is not https"))
        } else if is_home || self.allowed.iter().any(names) {
            Ok(uri)
        } else {
            Err(format!("is {uri}, whose host and port are neither the configured ones nor in `allowed_hosts`"))
        }
    }
}

/// Without a slash at its end.
impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.uri.as_str().trim_end_matches('/'))
    }
}

fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (text, None),
    };
    let url =
        Url::parse(&format!("http://{host}:1")).ok().filter(|_| !host.contains(['/', '\\', '@', '?', '#', '*']))?;
    Some((url.host_str()?.to_owned(), port))
}

#[derive(Debug)]
pub(super) struct Routes {
    pub base: String,
    pub namespaces: String,
    /// Between the levels of a namespace, escaped.
    separator: String,
    /// Empty if the server names none. It then has all that we use.
    endpoints: Vec<String>,
}

impl Routes {
    pub(super) fn new(home: &Home, config: &Value) -> Self {
        let setting = |key: &str| ["overrides", "defaults"].iter().find_map(|part| config[part][key].as_str());
        // A `uri` among the defaults loses to the configured one.
        let base = match config["overrides"]["uri"].as_str().map(|uri| home.follow(uri)) {
            Some(Ok(uri)) => uri.as_str().trim_end_matches('/').to_owned(),
            Some(Err(why)) => {
                tracing::warn!("requests stay with the REST catalog at {home}: the `uri` that it asks for {why}");
                home.to_string()
            }
            None => home.to_string(),
        };
        let namespaces = match setting("prefix").unwrap_or_default().trim_matches('/') {
            "" => format!("{base}/v1/namespaces"),
            prefix => format!("{base}/v1/{prefix}/namespaces"),
        };
        let separator = setting("namespace-separator").filter(|text| !text.is_empty()).unwrap_or("%1F").to_owned();
        let endpoints = config["endpoints"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Self { base, namespaces, separator, endpoints: endpoints.map(str::to_owned).collect() }
    }

    pub(super) fn check(&self, endpoint: &str) -> Result<()> {
        if self.endpoints.is_empty() || self.endpoints.iter().any(|offered| offered.eq_ignore_ascii_case(endpoint)) {
            return Ok(());
        }
        Err(Error::unsupported(format!("the REST catalog does not have `{endpoint}` among its endpoints")))
    }

    pub(super) fn namespace<S: AsRef<str>>(&self, levels: impl IntoIterator<Item = S>) -> String {
        levels.into_iter().map(|level| escaped(level.as_ref())).collect::<Vec<_>>().join(&self.separator)
    }

    pub(super) fn tables(&self, database: &str) -> String {
        format!("{}/{}/tables", self.namespaces, self.namespace(database.split('.')))
    }

    pub(super) fn table(&self, name: &TableName) -> String {
        format!("{}/{}", self.tables(&name.database), escaped(&name.table))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_uri_is_followed_only_to_a_trusted_host_and_never_from_https_to_http() {
        let allowed = ["Any.test", "one.test:443", "[::1]:8181"].map(str::to_owned);
        for (configured, offered, is_followed) in [
            ("https://a.test/x", "https://A.test:443/y/", true),
            ("http://a.test", "https://a.test/y", true),
            ("https://a.test", "https://any.test:9/y", true),
            ("https://a.test", "https://one.test/y", true),
            ("http://a.test", "http://[::1]:8181/y", true),
            ("https://a.test", "https://one.test:9/y", false),
            ("https://a.test", "https://a.test:9/y", false),
            ("https://a.test", "http://a.test/y", false),
            ("https://a.test", "http://any.test/y", false),
            ("https://a.test", "https://b.any.test/y", false),
            ("https://a.test", "https://a.test@b.test/y", false),
            ("https://a.test", "https://a.test/y#z", false),
            ("https://a.test", "/y", false),
        ] {
            let home = Home::new(configured, &allowed).unwrap();
            let route = Routes::new(&home, &json!({"overrides": {"uri": offered}})).namespaces;
            let base = if is_followed { Url::parse(offered).unwrap().to_string() } else { configured.to_owned() };
            assert_eq!(route, format!("{}/v1/namespaces", base.trim_end_matches('/')), "{offered}");
            let by_default = Routes::new(&home, &json!({"defaults": {"uri": offered}})).namespaces;
            assert_eq!(by_default, format!("{configured}/v1/namespaces"));
        }
    }

    #[test]
    fn an_allowed_host_is_no_url_and_no_pattern() {
        for text in ["", "https://a.test", "a.test/x", "*.test", "a.test:x", "a.test:1:2", "me@a.test"] {
            assert!(Home::new("https://a.test", &[text.to_owned()]).is_err(), "{text}");
        }
    }
}
