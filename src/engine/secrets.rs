//! Keeps credentials out of errors and logs, even when a store or a library repeats them.

use crate::{
    Error,
    config::{CatalogConfig, Config},
};

/// Shorter values would match ordinary words.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The credentials in the configuration and in the cloud clients' variables.
    pub fn of(config: &Config) -> Self {
        let configured =
            config.catalogs.values().flat_map(|catalog| catalog.storage.iter().chain(&catalog.read_only_storage));
        let variables = std::env::vars_os()
            .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(key, _)| ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| key.starts_with(prefix)));
        let storage = configured.map(|(key, value)| (key.clone(), value.0.clone())).chain(variables);
        let tokens = config.server.tokens.values().filter_map(|token| Some(token.token.clone()?.0));
        let values = storage.filter_map(|(key, value)| if is_secret(&key) { Some(value) } else { password_in(&value) });
        let values = values.chain(tokens);
        let values = values.chain(config.catalogs.values().flat_map(catalog_secrets));
        // A shared access signature is sent as separate query pairs, of which one is the secret.
        let with_signature = |value: String| {
            let signature = value.split(['?', '&']).find_map(|pair| pair.strip_prefix("sig=")).map(str::to_owned);
            [value].into_iter().chain(signature)
        };
        Self(values.flat_map(with_signature).filter(|value| value.len() >= SHORTEST).collect())
    }

    pub fn hide(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, "<hidden>"))
    }

    pub fn scrub(&self, error: Error) -> Error {
        Error { message: self.hide(error.message), ..error }
    }
}

/// What a catalog is given to log in with.
fn catalog_secrets(catalog: &CatalogConfig) -> Vec<String> {
    let client_secret =
        catalog.credential.iter().map(|both| both.0.split_once(':').map_or(&*both.0, |(_, secret)| secret));
    let whole = [&catalog.token, &catalog.password].into_iter().flatten().chain(catalog.headers.values());
    let named = whole.map(|secret| secret.0.as_str()).chain(client_secret).map(|secret| secret.trim().to_owned());
    named.chain(password_in(&catalog.warehouse)).collect()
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
}
