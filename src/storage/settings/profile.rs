//! AWS's named profiles, and the role that a profile or a layer asks to assume.

use std::collections::BTreeMap;

use ini::Ini;

use super::{
    CloudSettings, Keys,
    rules::{EXTERNAL_ID, PROFILE, ROLE, value_of},
};
use crate::{Error, Result, config::Secret, error::reason};

#[derive(Debug, Clone)]
pub(crate) struct Role {
    pub arn: String,
    pub external_id: Option<String>,
}

impl CloudSettings {
    /// With the settings of each named profile beneath those of the layer that names it.
    pub(crate) fn with_profiles(&self) -> Result<Self> {
        let mut expanded = Self { layers: Vec::new(), ..self.clone() };
        for layer in &self.layers {
            expanded.layers.extend(value_of(layer, PROFILE).map(|name| self.profile(name)).transpose()?);
            expanded.layers.push(layer.clone());
        }
        // As in AWS's own tools, keys in the environment come before its profile.
        let is_decided =
            self.environment.contains_key("AWS_ACCESS_KEY_ID") || expanded.layers.iter().any(Self::names_aws_identity);
        if let Some(name) = value_of(&self.environment, PROFILE).filter(|name| !name.is_empty() && !is_decided) {
            match self.profile(name) {
                Ok(keys) => keys
                    .into_iter()
                    .for_each(|(key, value)| _ = expanded.environment.entry(key.to_uppercase()).or_insert(value)),
                Err(error) if self.ambient_credentials => tracing::warn!(%error, "the machine's identity is used"),
                Err(error) => return Err(error),
            }
        }
        Ok(expanded)
    }

    /// A layer that names other credentials takes away the role of those beneath it.
    pub(crate) fn assumed_role(&self) -> Option<Role> {
        let decides = |layer: &&Keys| value_of(layer, ROLE).is_some() || Self::names_aws_identity(layer);
        let layer = self.layers.iter().rev().find(decides).unwrap_or(&self.environment);
        Some(Role {
            arn: value_of(layer, ROLE)?.to_owned(),
            external_id: value_of(layer, EXTERNAL_ID).map(str::to_owned),
        })
    }

    fn profile(&self, name: &str) -> Result<Keys> {
        let own = self.section(name)?;
        let is_web_identity = own.contains_key("web_identity_token_file");
        let source = own
            .get("source_profile")
            .filter(|source| *source != name)
            .map(|source| self.section(source))
            .transpose()?;
        let identity = source.as_ref().unwrap_or(&own);
        let has_credentials =
            identity.contains_key("aws_access_key_id") || is_web_identity || own.contains_key("credential_source");
        if !has_credentials || source.as_ref().is_some_and(|source| source.contains_key("role_arn")) {
            let message = format!(
                "the AWS profile {name} has no keys, and SSO, credential_process and chains of roles are not supported"
            );
            return Err(Error::precondition(reason::NO_CREDENTIALS, message)
                .advise("Set the variables that `aws configure export-credentials --format env` prints"));
        }
        let keys = [
            ("aws_access_key_id", identity.get("aws_access_key_id")),
            ("aws_secret_access_key", identity.get("aws_secret_access_key")),
            ("aws_session_token", identity.get("aws_session_token")),
            ("aws_default_region", own.get("region")),
            ("aws_endpoint_url", own.get("endpoint_url")),
            ("aws_web_identity_token_file", own.get("web_identity_token_file")),
            (if is_web_identity { "aws_role_arn" } else { ROLE }, own.get("role_arn")),
            ("aws_role_session_name", own.get("role_session_name")),
            (EXTERNAL_ID, own.get("external_id")),
        ];
        Ok(keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), Secret(value?.clone())))).collect())
    }

    /// A profile's part of both files.
    fn section(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let home = value_of(&self.environment, "HOME").unwrap_or_default();
        let (mut keys, mut searched) = (BTreeMap::new(), Vec::new());
        for (variable, usual) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
            let file =
                value_of(&self.environment, variable).map_or_else(|| format!("{home}/.aws/{usual}"), str::to_owned);
            let sections = match Ini::load_from_file_noescape(&file) {
                Ok(sections) => sections,
                Err(ini::Error::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => Ini::new(),
                Err(error) => {
                    return Err(Error::precondition(reason::NO_CREDENTIALS, format!("cannot read {file}: {error}")));
                }
            };
            let found = [format!("profile {name}"), name.to_owned()]
                .into_iter()
                .filter_map(|title| sections.section(Some(title)));
            keys.extend(
                found.flat_map(|section| section.iter()).map(|(key, value)| (key.to_lowercase(), value.to_owned())),
            );
            searched.push(file);
        }
        match keys.is_empty() {
            true => Err(Error::precondition(
                reason::NO_CREDENTIALS,
                format!("there is no AWS profile {name} in {}", searched.join(" or ")),
            )),
            false => Ok(keys),
        }
    }
}
