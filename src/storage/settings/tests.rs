//! No client is built here: some of these settings would send it to the machine's identity.

use std::collections::BTreeMap;

use super::{CloudSettings, Keys, rules::Settings};
use crate::{Result, config::Secret, error::reason};

/// Every kind of credential of each cloud, and after `|` the other spellings of a key.
const S3_IDENTITIES: [&str; 6] = [
    "aws_access_key_id|access_key_id aws_secret_access_key|secret_access_key aws_session_token|aws_token|session_token|token",
    "aws_skip_signature|skip_signature",
    "aws_role_arn|role_arn aws_web_identity_token_file|web_identity_token_file",
    "aws_container_credentials_relative_uri|container_credentials_relative_uri",
    "aws_container_credentials_full_uri|container_credentials_full_uri aws_container_authorization_token_file",
    "aws_metadata_endpoint|metadata_endpoint",
];
const GCS_IDENTITIES: [&str; 4] = [
    "google_service_account|google_service_account_path|service_account|service_account_path",
    "google_service_account_key|service_account_key",
    "google_application_credentials|application_credentials",
    "google_skip_signature|skip_signature",
];
const AZURE_IDENTITIES: [&str; 10] = [
    "azure_storage_account_key|azure_storage_access_key|azure_storage_master_key|master_key|account_key|access_key",
    "azure_storage_sas_key|azure_storage_sas_token|sas_key|sas_token",
    "azure_storage_token|bearer_token|token",
    "azure_skip_signature|skip_signature",
    "azure_use_azure_cli|use_azure_cli azure_tenant_id",
    "azure_client_id|azure_storage_client_id|client_id azure_tenant_id|azure_authority_id|tenant_id azure_client_secret|client_secret",
    "azure_client_id azure_storage_tenant_id|authority_id azure_federated_token_file|federated_token_file",
    "azure_object_id|object_id azure_msi_endpoint|azure_identity_endpoint|msi_endpoint",
    "azure_msi_resource_id|msi_resource_id azure_msi_endpoint",
    "azure_fabric_token_service_url azure_fabric_workload_host azure_fabric_session_token azure_fabric_cluster_identifier",
];

/// From `key=value key=value`.
fn keys(text: &str) -> Keys {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), Secret(value.to_owned()))).collect()
}

fn layered(environment: &str, layers: &[&str]) -> CloudSettings {
    let layers = layers.iter().map(|layer| keys(layer)).collect();
    CloudSettings { environment: keys(environment), layers, ambient_credentials: true }
}

/// What the client ends up with, as `key=value key=value`.
fn shown<K: AsRef<str>>(settings: Result<Settings<K>>) -> String {
    let settings = settings.unwrap().0;
    let last: BTreeMap<&str, &String> = settings.iter().map(|(key, value)| (key.as_ref(), value)).collect();
    last.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// Whichever of `choices` a layer has, and however it is spelt, it counts as if nothing lay beneath it.
fn assert_the_top_layer_alone_counts(choices: &[&str], resolve: impl Fn(&CloudSettings) -> String) {
    let every_key = choices.iter().flat_map(|choice| choice.split([' ', '|']));
    let beneath = every_key.map(|key| format!("{key}=lower ")).collect::<String>();
    for (choice, spelling) in choices.iter().flat_map(|choice| (0..6).map(move |spelling| (choice, spelling))) {
        let spelt = |key: &str| format!("{}=top ", key.split('|').cycle().nth(spelling).unwrap());
        let top: String = choice.split(' ').map(spelt).collect();
        let alone = resolve(&layered("", &[&top]));
        assert!(alone.contains("=top"), "{top}");
        assert_eq!(resolve(&layered(&beneath.to_uppercase(), &[&top])), alone, "over the environment");
        assert_eq!(resolve(&layered("", &[&beneath, &top])), alone, "read_only_storage over storage");
    }
}

#[test]
fn a_catalogs_credentials_beat_every_kind_in_the_environment() {
    assert_the_top_layer_alone_counts(&S3_IDENTITIES, |cloud| shown(cloud.s3("b")));
    assert_the_top_layer_alone_counts(&GCS_IDENTITIES, |cloud| shown(cloud.gcs()));
    assert_the_top_layer_alone_counts(&AZURE_IDENTITIES, |cloud| shown(cloud.azure("c")));
}

#[test]
fn a_catalogs_endpoint_beats_every_spelling_in_the_environment() {
    let s3 =
        ["aws_endpoint|aws_endpoint_url|endpoint|endpoint_url", "aws_endpoint_url_s3", "aws_s3_express|s3_express"];
    assert_the_top_layer_alone_counts(&s3, |cloud| shown(cloud.s3("b")));
    assert_the_top_layer_alone_counts(&["aws_region|region", "aws_default_region|default_region"], |it| {
        shown(it.s3("b"))
    });
    assert_the_top_layer_alone_counts(&["google_base_url|base_url"], |cloud| shown(cloud.gcs()));
    let azure = [
        "azure_storage_endpoint|azure_endpoint|endpoint",
        "azure_storage_use_emulator|use_emulator",
        "azure_use_fabric_endpoint|use_fabric_endpoint",
    ];
    assert_the_top_layer_alone_counts(&azure, |cloud| shown(cloud.azure("c")));

    // With it, the bucket's name would be left out of every request.
    assert_eq!(shown(layered("AWS_VIRTUAL_HOSTED_STYLE_REQUEST=true", &["endpoint=e"]).s3("b")), "aws_endpoint=e");
    let account = r#"service_account_key={"gcs_base_url":"own"}"#;
    assert!(!shown(layered("GOOGLE_BASE_URL=other", &[account]).gcs()).contains("other"));
}

#[test]
fn an_azure_account_is_not_sent_to_the_endpoint_of_another() {
    let (environment, location) =
        ("AZURE_ENDPOINT=https://one.blob.example AZURE_STORAGE_USE_EMULATOR=1", "c@two.dfs.example");
    assert_eq!(shown(layered(environment, &["account_name=two"]).azure("c")), "azure_storage_account_name=two");
    assert_eq!(shown(layered(environment, &[]).azure(location)), "");
    assert_eq!(
        shown(layered(environment, &[]).azure("c@one.dfs.example")),
        "azure_storage_endpoint=https://one.blob.example"
    );

    let emulated = |url: &str| {
        let catalog = "use_emulator=true endpoint=http://127.0.0.1:10/devstoreaccount1";
        layered(&format!("AZURITE_BLOB_STORAGE_URL={url}"), &[catalog]).azure("c").is_ok()
    };
    assert_eq!(["http://127.0.0.1:10", "http://127.0.0.1:1"].map(emulated), [true, false]);
}

#[test]
fn the_environment_gives_what_a_catalog_leaves_open() {
    for (environment, catalog, expected) in [
        ("AWS_ACCESS_KEY_ID=k AWS_REGION=r", "endpoint=e", "aws_access_key_id=k aws_endpoint=e aws_region=r"),
        ("AWS_ACCESS_KEY_ID=k", "skip_signature=false", "aws_access_key_id=k aws_skip_signature=false"),
        ("AWS_ENDPOINT=e", "access_key_id=k", "aws_access_key_id=k aws_endpoint=e"),
        (
            "AWS_ACCESS_KEY_ID=k AWS_WEB_IDENTITY_TOKEN_FILE=f",
            "role_arn=r",
            "aws_role_arn=r aws_web_identity_token_file=f",
        ),
    ] {
        assert_eq!(shown(layered(environment, &[catalog]).s3("b")), expected);
    }
    assert_eq!(
        shown(layered("AZURE_CLIENT_SECRET=s AZURE_STORAGE_ACCOUNT_KEY=k", &["client_id=c tenant_id=t"]).azure("c")),
        "azure_storage_client_id=c azure_storage_client_secret=s azure_storage_tenant_id=t"
    );
}

#[test]
fn an_endpoint_that_names_the_bucket_keeps_the_style_beneath_it() {
    let is_virtual = |environment: &str, layers: &[&str]| {
        shown(layered(environment, layers).s3("b")).contains("aws_virtual_hosted_style_request=true")
    };
    let variable = "AWS_VIRTUAL_HOSTED_STYLE_REQUEST=true";
    assert!(is_virtual(variable, &["endpoint=https://b.s3.example"]));
    assert!(is_virtual(variable, &["endpoint=https://s3.example/b"]));
    assert!(is_virtual("", &["virtual_hosted_style_request=true", "endpoint=https://b.replica.example"]));
    assert!(!is_virtual(variable, &["endpoint=https://s3.example"]));
    assert!(!is_virtual(variable, &["endpoint=https://b.s3.example virtual_hosted_style_request=false"]));
    assert!(!is_virtual("", &["endpoint=https://b.s3.example"]));
}

#[test]
fn an_azure_account_keeps_an_endpoint_that_is_not_anothers() {
    let is_kept = |environment: &str, catalog: &str| {
        let settings = shown(layered(environment, &[&format!("account_name=two {catalog}")]).azure("c"));
        settings.contains("endpoint") || settings.contains("emulator")
    };
    let gateway = "AZURE_ENDPOINT=https://files.example";
    assert!(is_kept(gateway, "account_key=k") && is_kept(gateway, "sas_key=s"));
    assert!(is_kept(&format!("{gateway} AZURE_STORAGE_ACCOUNT_NAME=two"), "client_id=c"));
    assert!(is_kept("AZURE_STORAGE_USE_EMULATOR=1 AZURE_STORAGE_ACCOUNT_NAME=two", "account_key=k"));
    assert!(!is_kept(gateway, "client_id=c"));
    assert!(!is_kept(&format!("{gateway} AZURE_STORAGE_ACCOUNT_NAME=one"), "account_key=k"));
    assert!(!is_kept("AZURE_ENDPOINT=https://one.blob.example", "account_key=k"));
    assert!(!is_kept("AZURE_ENDPOINT=http://127.0.0.1:10/one", "account_key=k"));
}

#[test]
fn a_tenant_alone_displaces_no_credential_and_a_client_id_is_completed() {
    for (environment, catalog, expected) in [
        ("AZURE_STORAGE_ACCOUNT_KEY=k", "tenant_id=t", "azure_storage_account_key=k azure_storage_tenant_id=t"),
        ("AZURE_USE_AZURE_CLI=1", "tenant_id=t", "azure_storage_tenant_id=t azure_use_azure_cli=1"),
        (
            "AZURE_FEDERATED_TOKEN_FILE=f AZURE_TENANT_ID=t AZURE_CLIENT_ID=other",
            "client_id=c",
            "azure_federated_token_file=f azure_storage_client_id=c azure_storage_tenant_id=t",
        ),
    ] {
        assert_eq!(shown(layered(environment, &[catalog]).azure("c")), expected);
    }
}

#[test]
fn half_a_credential_is_refused_and_not_replaced_by_another() {
    let error = layered("AWS_ACCESS_KEY_ID=k AWS_SECRET_ACCESS_KEY=s", &["role_arn=r"]).s3("b").err().unwrap();
    assert!(error.reason == reason::NO_CREDENTIALS && error.message.contains("aws_web_identity_token_file"), "{error}");
    let error = layered("AZURE_FEDERATED_TOKEN_FILE=f", &["client_secret=s client_id=c"]).azure("c").err().unwrap();
    assert!(error.message.contains("tenant_id"), "{error}");

    let strict = |layers: &[&str]| CloudSettings { ambient_credentials: false, ..layered("", layers) }.s3("b").is_ok();
    assert!(strict(&["skip_signature=true"]) && !strict(&[]) && !strict(&["metadata_endpoint=m"]));
    assert!(!strict(&["skip_signature=true", "metadata_endpoint=m"]));
}
