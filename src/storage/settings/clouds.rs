//! What the keys of `object_store`'s S3, GCS and Azure clients say about where and who.

use std::str::FromStr;

use object_store::{
    aws::AmazonS3ConfigKey as S3Key, azure::AzureConfigKey as AzureKey, gcp::GoogleConfigKey as GcsKey,
};

use super::rules::{EXTERNAL_ID, Identity, Keys, PROFILE, Place, ROLE, Rules, Settings, value_of};
use crate::{Error, Result, config::Secret, error::reason};

const fn whole<K>(required: &'static [K], optional: &'static [K]) -> Identity<K> {
    Identity { required, optional, may_be_completed: false }
}

const fn in_parts<K>(required: &'static [K], optional: &'static [K]) -> Identity<K> {
    Identity { required, optional, may_be_completed: true }
}

const S3: Rules<S3Key> = Rules {
    places: &[
        Place {
            keys: &[S3Key::Endpoint, S3Key::S3Endpoint, S3Key::S3Express],
            modifiers: &[S3Key::VirtualHostedStyleRequest],
        },
        Place { keys: &[S3Key::Region, S3Key::DefaultRegion], modifiers: &[] },
    ],
    identities: &[
        whole(&[S3Key::AccessKeyId], &[S3Key::SecretAccessKey, S3Key::Token]),
        whole(&[S3Key::SkipSignature], &[]),
        in_parts(&[S3Key::RoleArn, S3Key::WebIdentityTokenFile], &[]),
        whole(&[S3Key::ContainerCredentialsRelativeUri], &[]),
        in_parts(&[S3Key::ContainerCredentialsFullUri, S3Key::ContainerAuthorizationTokenFile], &[]),
        whole(&[S3Key::MetadataEndpoint], &[]),
    ],
    qualifiers: &[],
    switches: &[S3Key::S3Express, S3Key::SkipSignature],
};

const GCS: Rules<GcsKey> = Rules {
    places: &[],
    identities: &[
        whole(&[GcsKey::ServiceAccount], &[]),
        whole(&[GcsKey::ServiceAccountKey], &[]),
        whole(&[GcsKey::ApplicationCredentials], &[]),
        whole(&[GcsKey::SkipSignature], &[]),
    ],
    qualifiers: &[],
    switches: &[GcsKey::SkipSignature],
};

const AZURE: Rules<AzureKey> = Rules {
    places: &[Place {
        keys: &[AzureKey::Endpoint, AzureKey::UseEmulator, AzureKey::UseFabricEndpoint],
        modifiers: &[],
    }],
    identities: &[
        whole(&[AzureKey::AccessKey], &[]),
        whole(&[AzureKey::SasKey], &[]),
        whole(&[AzureKey::Token], &[]),
        whole(&[AzureKey::SkipSignature], &[]),
        whole(&[AzureKey::UseAzureCli], &[]),
        in_parts(&[AzureKey::ClientId, AzureKey::AuthorityId, AzureKey::ClientSecret], &[]),
        in_parts(&[AzureKey::ClientId, AzureKey::AuthorityId, AzureKey::FederatedTokenFile], &[]),
        // A managed identity.
        in_parts(&[], &[AzureKey::ClientId, AzureKey::AuthorityId, AzureKey::MsiEndpoint]),
        in_parts(&[AzureKey::ObjectId], &[AzureKey::MsiEndpoint]),
        in_parts(&[AzureKey::MsiResourceId], &[AzureKey::MsiEndpoint]),
        in_parts(
            &[
                AzureKey::FabricTokenServiceUrl,
                AzureKey::FabricWorkloadHost,
                AzureKey::FabricSessionToken,
                AzureKey::FabricClusterIdentifier,
            ],
            &[],
        ),
    ],
    qualifiers: &[AzureKey::AuthorityId],
    switches: &[AzureKey::UseEmulator, AzureKey::UseFabricEndpoint, AzureKey::UseAzureCli, AzureKey::SkipSignature],
};

/// In emulator mode the Azure client reads this variable itself, and no endpoint.
const EMULATOR_URL: &str = "AZURITE_BLOB_STORAGE_URL";
const HADOOP_DIRECTORY: &str = "hadoop_conf_dir";
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";

/// As Azure's own hosts do, and an emulator's path.
fn names_an_account(endpoint: &str) -> bool {
    endpoint.contains(".blob.") || endpoint.contains(".dfs.") || endpoint.trim_end_matches('/').split('/').count() > 3
}

#[derive(Debug, Clone, Default)]
pub(crate) struct CloudSettings {
    pub(super) environment: Keys,
    /// The catalog's, lowest first.
    pub(super) layers: Vec<Keys>,
    pub(super) ambient_credentials: bool,
}

impl CloudSettings {
    pub(crate) fn allows_ambient(&self) -> bool {
        self.ambient_credentials
    }

    /// A key that no client knows would be ignored, and the client would look for credentials elsewhere.
    pub(crate) fn new(layers: Vec<Keys>, ambient_credentials: bool) -> Result<Self> {
        let known = |key: &str| {
            key.parse::<S3Key>().is_ok()
                || key.parse::<GcsKey>().is_ok()
                || key.parse::<AzureKey>().is_ok()
                || key == HADOOP_DIRECTORY
                || [PROFILE, ROLE, EXTERNAL_ID].contains(&key)
        };
        if let Some(key) = layers.iter().flat_map(Keys::keys).find(|key| !known(&key.to_ascii_lowercase())) {
            return Err(Error::invalid(format!(
                "unknown storage key {key:?}; keys are those of object_store, such as aws_access_key_id or aws_endpoint"
            )));
        }
        let environment = std::env::vars_os()
            .filter_map(|(key, value)| Some((key.into_string().ok()?, Secret(value.into_string().ok()?))));
        Ok(Self { environment: environment.collect(), layers, ambient_credentials })
    }

    /// For a client that is given its credentials, and the place that goes with them unless the catalog names one.
    pub(crate) fn with_credentials_given(&self, place: Keys) -> Self {
        let mut settings = Self { ambient_credentials: true, ..self.clone() };
        settings.environment.remove("AWS_PROFILE");
        settings.layers.insert(0, place);
        settings
    }

    /// Unset: the client follows `HADOOP_CONF_DIR` and `HADOOP_HOME`.
    pub(crate) fn hadoop_directory(&self) -> Option<&str> {
        self.layers.iter().rev().find_map(|layer| value_of(layer, HADOOP_DIRECTORY))
    }

    /// Whether a layer says who we are to AWS.
    pub(super) fn names_aws_identity(layer: &Keys) -> bool {
        Settings::<S3Key>::parse(layer).0.iter().any(|(key, _)| S3.is_about_identity(key))
    }

    /// Like [`CloudSettings::s3`], where a request must be signed.
    pub(crate) fn signing_s3(&self) -> Result<Settings<S3Key>> {
        let settings = self.s3("")?;
        self.require(&settings, &[S3Key::AccessKeyId], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY").map(|()| settings)
    }

    pub(crate) fn s3(&self, bucket: &str) -> Result<Settings<S3Key>> {
        const STYLE: S3Key = S3Key::VirtualHostedStyleRequest;
        let (own, variables) = (self.own::<S3Key>(), self.variables::<S3Key>("AWS_"));
        let style = own.get(&STYLE).or(variables.get(&STYLE)).map(str::to_owned);
        let mut settings = self.over(variables, &S3)?;
        // An endpoint that has the bucket's name in it was written for the style that a lower layer asks for.
        let endpoint = settings.get(&S3Key::S3Endpoint).or(settings.get(&S3Key::Endpoint)).unwrap_or_default();
        let names_bucket = endpoint.contains(&format!("://{bucket}."))
            || endpoint.trim_end_matches('/').splitn(4, '/').nth(3).is_some_and(|path| path == bucket);
        if names_bucket && !settings.has(&STYLE) {
            settings.0.extend(style.map(|style| (STYLE, style)));
        }
        if !self.is_anonymous(&settings, &S3Key::SkipSignature) {
            self.require(&settings, &[S3Key::AccessKeyId], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
        }
        Ok(settings)
    }

    pub(crate) fn gcs(&self) -> Result<Settings<GcsKey>> {
        let (own, mut variables) = (self.own::<GcsKey>(), self.variables("GOOGLE_"));
        // A service account can name its server.
        let file = own.get(&GcsKey::ServiceAccount).and_then(|file| std::fs::read_to_string(file).ok());
        let account = own.get(&GcsKey::ServiceAccountKey).or(file.as_deref());
        let account = account.and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
        if account.is_some_and(|account| account.get("gcs_base_url").is_some_and(|url| url.is_string())) {
            variables.remove(|key| *key == GcsKey::BaseUrl);
        }
        let settings = self.over(variables, &GCS)?;
        if !self.is_anonymous(&settings, &GcsKey::SkipSignature) {
            let credentials = [GcsKey::ServiceAccount, GcsKey::ServiceAccountKey, GcsKey::ApplicationCredentials];
            self.require(&settings, &credentials, "GOOGLE_SERVICE_ACCOUNT")?;
        }
        Ok(settings)
    }

    /// `authority` is `container` or `container@account.host`.
    pub(crate) fn azure(&self, authority: &str) -> Result<Settings<AzureKey>> {
        let (own, mut variables) = (self.own::<AzureKey>(), self.variables::<AzureKey>("AZURE_"));
        let in_location = authority.split_once('@').and_then(|(_, host)| host.split('.').next());
        // An endpoint is one account's, and the client prefers it to an account's name.
        if let Some(account) = in_location.or(own.get(&AzureKey::AccountName)) {
            let endpoint = variables.get(&AzureKey::Endpoint).unwrap_or_default();
            let is_named = |name: &str| name.eq_ignore_ascii_case(account);
            let beneath = variables.get(&AzureKey::AccountName);
            let is_same_account = beneath.is_some_and(is_named);
            // A gateway's URL names no account, but only this one accepts its key or SAS.
            let is_gateway = beneath.is_none()
                && !names_an_account(endpoint)
                && (own.has(&AzureKey::AccessKey) || own.has(&AzureKey::SasKey));
            let is_its_own = is_same_account || is_gateway || endpoint.split(['/', '.']).any(is_named);
            variables.remove(|key| match key {
                AzureKey::Endpoint => !is_its_own,
                AzureKey::UseEmulator => !is_same_account && account != EMULATOR_ACCOUNT,
                AzureKey::UseFabricEndpoint => in_location.is_some(),
                _ => false,
            });
        }
        let settings = self.over(variables, &AZURE)?;
        if let Some((endpoint, emulator)) = own.get(&AzureKey::Endpoint).zip(self.environment.get(EMULATOR_URL))
            && settings.is_on(&AzureKey::UseEmulator)
            && !format!("{endpoint}/").starts_with(&format!("{}/", emulator.0.trim_end_matches('/')))
        {
            return Err(Error::invalid(format!(
                "with `use_emulator`, {EMULATOR_URL} would replace the catalog's endpoint; unset one of the two"
            )));
        }
        if !self.is_anonymous(&settings, &AzureKey::SkipSignature) {
            let credentials = [AzureKey::AccessKey, AzureKey::SasKey, AzureKey::Token, AzureKey::ClientSecret];
            self.require(&settings, &credentials, "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY")?;
        }
        if settings.has(&AzureKey::ClientSecret) {
            // With half a service principal the client would turn to the machine's identity.
            self.require(&settings, &[AzureKey::ClientId], "AZURE_CLIENT_ID")?;
            self.require(&settings, &[AzureKey::AuthorityId], "AZURE_TENANT_ID")?;
        }
        Ok(settings)
    }

    fn variables<K: FromStr + PartialEq>(&self, prefix: &str) -> Settings<K> {
        Settings::parse(self.environment.iter().filter(|(name, _)| name.starts_with(prefix)))
    }

    fn own<K: FromStr + PartialEq>(&self) -> Settings<K> {
        Settings::parse(self.layers.iter().flatten())
    }

    /// The catalog asks for unsigned requests, so it needs no credentials.
    fn is_anonymous<K: FromStr + PartialEq>(&self, settings: &Settings<K>, skip_signature: &K) -> bool {
        settings.is_on(skip_signature) && self.own::<K>().is_on(skip_signature)
    }

    fn over<K>(&self, variables: Settings<K>, rules: &Rules<K>) -> Result<Settings<K>>
    where
        K: FromStr + PartialEq + Copy + AsRef<str>,
    {
        self.layers.iter().try_fold(variables, |below, layer| rules.overlay(below, Settings::parse(layer)))
    }

    fn require<K: FromStr + PartialEq>(&self, settings: &Settings<K>, any_of: &[K], variables: &str) -> Result<()> {
        if self.ambient_credentials || any_of.iter().any(|key| settings.has(key)) {
            return Ok(());
        }
        Err(Error::precondition(
            reason::NO_CREDENTIALS,
            format!(
                "no storage credentials; set {variables}, put them in the catalog's `storage` settings, \
                 or set `ambient_credentials = true` there to use the machine's identity"
            ),
        ))
    }
}
