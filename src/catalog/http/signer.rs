//! Signatures on the requests to a catalog.

use reqwest::{Request, header::AUTHORIZATION};
use tokio::sync::OnceCell;

use super::dlf::Dlf;
use crate::{
    Result,
    config::{HttpSettings, Signing},
    storage::{AwsIdentity, Storage},
};

pub(super) enum Signer {
    Aws(Box<SigV4>),
    Dlf(Dlf),
}

pub(super) struct SigV4 {
    service: String,
    region: Option<String>,
    storage: Storage,
    identity: OnceCell<AwsIdentity>,
}

impl Signer {
    pub(super) fn new(base: &str, settings: &HttpSettings, storage: &Storage) -> Result<Option<Self>> {
        let region = settings.region.clone().or_else(|| region_in(base));
        Ok(match settings.signing.clone() {
            None => None,
            Some(Signing::SigV4 { service }) => Some(Self::Aws(Box::new(SigV4 {
                service,
                region,
                storage: storage.clone(),
                identity: OnceCell::new(),
            }))),
            Some(Signing::Dlf { credential, token, is_open_api }) => {
                Some(Self::Dlf(Dlf::new(&credential, token, region, is_open_api)?))
            }
        })
    }

    pub(super) async fn sign(&self, request: &mut Request) -> Result<()> {
        let aws = match self {
            Self::Dlf(dlf) => return dlf.sign(request),
            Self::Aws(aws) => aws,
        };
        let identity = aws.identity.get_or_try_init(|| async { aws.storage.aws_identity() }).await?;
        if let Some(bearer) = request.headers_mut().remove(AUTHORIZATION) {
            request.headers_mut().insert("original-authorization", bearer);
        }
        identity
            .sign(request, &aws.service, aws.region.as_deref().or(identity.region.as_deref()).unwrap_or("us-east-1"))
            .await
    }
}

/// As in `glue.eu-west-1.amazonaws.com` and `cn-hangzhou-vpc.dlf.aliyuncs.com`.
fn region_in(url: &str) -> Option<String> {
    let host =
        url.split('/').nth(2).filter(|host| host.contains(".amazonaws.com") || host.contains(".aliyuncs.com"))?;
    let pattern = regex_lite::Regex::new(r"\b[a-z]{2}(-gov)?-[a-z]+(-\d+)?").ok()?;
    pattern.find(host).map(|found| found.as_str().to_owned())
}

#[cfg(test)]
mod tests {
    use super::region_in;

    #[test]
    fn a_clouds_own_host_names_its_region() {
        for (host, region) in [
            ("s3tables.us-gov-west-1.amazonaws.com/iceberg", Some("us-gov-west-1")),
            ("cn-hangzhou-vpc.dlf.aliyuncs.com", Some("cn-hangzhou")),
            ("dlfnext.ap-southeast-1.aliyuncs.com", Some("ap-southeast-1")),
            ("my-proxy.example.com", None),
        ] {
            assert_eq!(region_in(&format!("https://{host}")).as_deref(), region);
        }
    }
}
