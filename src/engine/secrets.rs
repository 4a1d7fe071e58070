//! Keeps credentials out of errors and logs, even when a store or a library repeats them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    Error,
    config::{CatalogConfig, Config, TokenConfig},
    storage::{HIDDEN, without_url_secrets},
};

/// Shorter values would match ordinary words.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The credentials in the configuration, in its token files and in the cloud clients' variables.
    pub fn of(config: &Config) -> Self {
        let configured =
            config.catalogs.values().flat_map(|catalog| catalog.storage.iter().chain(&catalog.read_only_storage));
        let variables = std::env::vars_os()
            .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(key, _)| ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| key.starts_with(prefix)));
        let storage = configured.map(|(key, value)| (key.clone(), value.0.clone())).chain(variables);
        let values = storage.filter_map(|(key, value)| if is_secret(&key) { Some(value) } else { password_in(&value) });
        let values = values.chain(config.server.tokens.values().flat_map(tokens));
        let values = values.chain(config.catalogs.values().flat_map(catalog_secrets));
        let mut texts: Vec<String> = values.flat_map(|value| parts(&value)).flat_map(spellings).collect();
        texts.retain(|text| text.len() >= SHORTEST);
        // A secret that is part of a longer one must not break that one up first.
        texts.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        texts.dedup();
        Self(texts)
    }

    pub fn hide(&self, text: String) -> String {
        self.0.iter().fold(without_url_secrets(&text), |text, secret| text.replace(secret, HIDDEN))
    }

    pub fn scrub(&self, error: Error) -> Error {
        Error { message: self.hide(error.message), ..error }
    }
}

/// A file that cannot be read stops the server, which says so itself.
fn tokens(settings: &TokenConfig) -> impl Iterator<Item = String> {
    // A pipe can be read only once, and the server needs it.
    let in_file =
        settings.token_file.as_ref().filter(|file| file.is_file()).and_then(|file| std::fs::read_to_string(file).ok());
    settings.token.clone().map(|token| token.0).into_iter().chain(in_file)
}

/// A secret, and the pieces of it that travel alone: a SAS's signature, and the token after `Bearer`.
fn parts(value: &str) -> Vec<String> {
    let decoded = percent_decode_str(value.trim()).decode_utf8_lossy();
    let whole = [value.trim(), &decoded];
    let signatures = whole.iter().flat_map(|text| text.split(['?', '&'])).filter_map(|pair| pair.strip_prefix("sig="));
    let tokens = ["Bearer ", "Basic "].into_iter().filter_map(|scheme| value.trim().strip_prefix(scheme));
    whole.iter().copied().chain(signatures).chain(tokens).map(str::to_owned).collect()
}

/// As it is, as a URL has it, and as a JSON log line has it.
fn spellings(text: String) -> [String; 3] {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let quoted = serde_json::Value::from(text.as_str()).to_string();
    let in_json = quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned();
    [utf8_percent_encode(&text, RESERVED).to_string(), in_json, text]
}

/// What a catalog is given to log in with.
fn catalog_secrets(catalog: &CatalogConfig) -> Vec<String> {
    let client_secret =
        catalog.credential.iter().map(|both| both.0.split_once(':').map_or(&*both.0, |(_, secret)| secret));
    let whole = [&catalog.token, &catalog.password].into_iter().flatten().chain(catalog.headers.values());
    let named = whole.map(|secret| secret.0.as_str()).chain(client_secret).map(|secret| secret.trim().to_owned());
    let uri = catalog.uri.as_ref().map_or("", |uri| uri.0.as_str());
    let in_query = uri.split(['?', '&']).filter_map(|pair| pair.strip_prefix("password=")).map(str::to_owned);
    named.chain(password_in(&catalog.warehouse)).chain(password_in(uri)).chain(in_query).collect()
}

/// As in `s3a://id:secret@bucket`, an old habit of Hadoop users, or in the URL of a proxy.
fn password_in(uri: &str) -> Option<String> {
    let (user, _) = uri.split_once("://")?.1.rsplit_once('@')?;
    Some(user.split_once(':')?.1.to_owned())
}

fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["_key", "_key_base64", "secret", "token", "password"].iter().any(|ending| key.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    #[test]
    fn credentials_are_hidden_and_other_settings_are_not() {
        let mut config = Config::from_warehouses(&["s3a://id:open-sesame@bucket"]).unwrap();
        let settings = [
            ("aws_secret_access_key", "correct-horse"),
            ("azure_storage_sas_key", "sv=1&sig=battery%2Bstaple"),
            ("aws_sse_customer_key_base64", "c2VjcmV0IGtleQ=="),
            ("aws_proxy_url", "http://me:let-me-through@127.0.0.1:3128"),
            ("aws_region", "eu-central-1"),
        ];
        for catalog in config.catalogs.values_mut() {
            catalog.storage.extend(settings.map(|(key, value)| (key.to_owned(), Secret(value.to_owned()))));
        }
        let shown =
            Secrets::of(&config).hide("open-sesame correct-horse in eu-central-1?sig=battery%2Bstaple&sv=1".to_owned());
        assert_eq!(shown, "<hidden> <hidden> in eu-central-1?sig=<hidden>&sv=1");
        assert_eq!(Secrets::of(&config).hide("c2VjcmV0IGtleQ== let-me-through".to_owned()), "<hidden> <hidden>");
    }

    #[test]
    fn a_secret_is_hidden_however_it_was_given_and_however_it_is_spelt() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "token-from-a-file\n").unwrap();
        let config = serde_json::json!({
            "server": {"tokens": {"flink": {"token_file": file.path()}}},
            "catalogs": {"lake": {
                "uri": "postgresql://me:in%20the%20user@h/d?password=in-the-query",
                "password": "with \"quotes\"",
                "headers": {"Authorization": "Bearer in-a-header"},
                "storage": {"sas_token": "sv=1&sig=plus+slash/end=", "account_key": "in-a-header-and-more"},
            }},
        });
        let secrets = Secrets::of(&serde_json::from_value(config).unwrap());
        for spelt in [
            "token-from-a-file",
            "in the user",
            "in-the-query",
            r#"with \"quotes\""#,
            "in-a-header",
            "in-a-header-and-more",
            "plus+slash/end=",
            "plus%2Bslash%2Fend%3D",
        ] {
            assert_eq!(secrets.hide(format!("({spelt})")), "(<hidden>)");
        }
    }
}
