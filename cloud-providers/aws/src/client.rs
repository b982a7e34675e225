//! Clients of EC2 and STS from a Secret alone. Neither the environment nor the metadata service is ever asked.

use crate::faults::{fault, said};
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::config::retry::RetryConfig;
use aws_sdk_ec2::config::timeout::TimeoutConfig;
use aws_sdk_ec2::config::{BehaviorVersion, Region, SharedHttpClient};
use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::{Connector, tls};
use aws_smithy_runtime_api::client::dns::{DnsFuture, ResolveDns, ResolveDnsError};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use url::{Host, Url};
use winpool_cloud::{Access, Cause, Entries, Fault, REQUEST_LIMIT, Service, Tokens};
use winpool_model::address::is_forbidden;
use winpool_model::{Reason, StatusMessage};

const SOURCE: &str = "winpool";

/// The SDK's own retries are off, since they would drain the account's request buckets.
macro_rules! configured {
    ($sdk:ident, $access:expr, $http:expr, $service:expr, $name:literal) => {{
        let mut config = $sdk::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new($access.site.region.clone()))
            .http_client($http.clone())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_timeout(REQUEST_LIMIT).build());
        config.set_endpoint_url(endpoint($access, $service, $name)?);
        config
    }};
}

pub fn new(access: &Access) -> Result<(aws_sdk_ec2::Client, aws_sdk_sts::Client), StatusMessage> {
    let http = http_client();
    let credentials = match identity(&access.entries).map_err(|fault| access.invalid(&fault))? {
        Identity::Key(key) => SharedCredentialsProvider::new(key),
        Identity::Role(role) => {
            let sts =
                aws_sdk_sts::Client::from_conf(configured!(aws_sdk_sts, access, http, Service::Sts, "sts").build());
            let tokens = access.tokens_for("sts.amazonaws.com");
            SharedCredentialsProvider::new(provide_credentials_fn(move || {
                let assuming = assume(sts.clone(), tokens.clone(), role.clone());
                async { assuming.await.map_err(CredentialsError::provider_error) }
            }))
        }
    };
    let config = configured!(aws_sdk_ec2, access, http, Service::Ec2, "ec2");
    let sts = configured!(aws_sdk_sts, access, http, Service::Sts, "sts").credentials_provider(credentials.clone());
    Ok((
        aws_sdk_ec2::Client::from_conf(config.credentials_provider(credentials).build()),
        aws_sdk_sts::Client::from_conf(sts.build()),
    ))
}

#[derive(Debug, PartialEq)]
enum Identity {
    Key(Credentials),
    Role(String),
}

/// From entries named as in a shared credentials file, or from such a file under `credentials`.
fn identity(entries: &Entries) -> Result<Identity, String> {
    let mut entries = entries.clone();
    if let Some(file) = entries.expose("credentials") {
        let file = ini::Ini::load_from_str_noescape(file)
            .map_err(|error| format!("has a credentials file that cannot be read at line {}", error.line))?;
        let mut profiles: Vec<_> = file.iter().filter(|(_, settings)| !settings.is_empty()).collect();
        if profiles.len() > 1 {
            profiles.retain(|(name, _)| name.is_some_and(|name| name.eq_ignore_ascii_case("default")));
        }
        let (_, settings) =
            profiles.first().ok_or("has a credentials file with no [default] profile. Keep only one")?;
        if let Some((key, _)) = settings.iter().find(|(key, value)| !entries.add(key, value)) {
            return Err(format!("has two values for {key}. Remove one"));
        }
    }
    let role = entries.expose("role_arn").or(entries.expose("aws_role_arn"));
    match (entries.expose("aws_access_key_id"), entries.expose("aws_secret_access_key"), role) {
        (Some(id), Some(secret), None) => Ok(Identity::Key(Credentials::new(
            id,
            secret,
            entries.expose("aws_session_token").map(String::from),
            None,
            SOURCE,
        ))),
        (None, None, Some(role)) => Ok(Identity::Role(role.into())),
        _ => Err("needs either aws_access_key_id and aws_secret_access_key, or role_arn alone".into()),
    }
}

async fn assume(sts: aws_sdk_sts::Client, tokens: Tokens, role: String) -> Result<Credentials, Fault> {
    let request = sts.assume_role_with_web_identity().role_arn(role).role_session_name(SOURCE);
    let granted = request.web_identity_token(tokens.mint().await?.expose()).send().await.map_err(|error| {
        let said = said(error.code().unwrap_or_default(), error.message().unwrap_or_default());
        match fault(error) {
            Fault::Retryable(why) => Cause::Credentials.fault(said).caused_by(why),
            other => other,
        }
    })?;
    let key = granted.credentials.ok_or_else(|| Fault::unknown("STS sent no credentials"))?;
    Ok(Credentials::new(
        key.access_key_id,
        key.secret_access_key,
        Some(key.session_token),
        key.expiration.try_into().ok(),
        SOURCE,
    ))
}

/// The operator's choice, else the HostedCluster's, else the region's.
fn endpoint(access: &Access, service: Service, name: &str) -> Result<Option<String>, StatusMessage> {
    match (access.endpoint(service), access.site.endpoints.iter().find(|given| given.name == name)) {
        (Some(url), _) => Ok(Some(url.origin().ascii_serialization())),
        (None, Some(given)) => permitted(&given.url).map(Some).ok_or_else(|| {
            Reason::ForbiddenAddress.message(format!(
                "The HostedCluster's endpoint for {name} must be an https URL, and no link-local or metadata address."
            ))
        }),
        (None, None) => Ok(None),
    }
}

/// An address in a URL never reaches the resolver.
fn permitted(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https")?;
    let is_refused = match url.host()? {
        Host::Ipv4(address) => is_forbidden(address.into()),
        Host::Ipv6(address) => is_forbidden(address.into()),
        Host::Domain(_) => false,
    };
    (!is_refused).then(|| url.as_str().trim_end_matches('/').into())
}

fn http_client() -> SharedHttpClient {
    let tls = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::AwsLc);
    let connector = Connector::builder().proxy_config(ProxyConfig::from_env()).tls_provider(tls);
    let connector = SharedHttpConnector::new(connector.build_with_resolver(Permitted));
    http_client_fn(move |_, _| connector.clone())
}

#[derive(Clone, Debug)]
struct Permitted;

impl ResolveDns for Permitted {
    fn resolve_dns<'a>(&'a self, name: &'a str) -> DnsFuture<'a> {
        DnsFuture::new(async move {
            let found = tokio::net::lookup_host((name, 0)).await.map_err(ResolveDnsError::new)?;
            let permitted: Vec<_> =
                found.map(|address| address.ip()).filter(|address| !is_forbidden(*address)).collect();
            if permitted.is_empty() {
                Err(ResolveDnsError::new("it leads to a link-local or metadata address"))
            } else {
                Ok(permitted)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(given: &[(&str, &str)]) -> Result<Identity, String> {
        let mut entries = Entries::default();
        assert!(given.iter().all(|(key, value)| entries.add(key, value)));
        identity(&entries)
    }

    #[test]
    fn a_key_reads_the_same_from_entries_and_from_a_file_as_people_save_it() {
        let key = Ok(Identity::Key(Credentials::new("AKIA", "a/b+c=", None, None, SOURCE)));
        assert_eq!(read(&[("AWS_ACCESS_KEY_ID", "AKIA\n"), ("aws_secret_access_key", "a/b+c=")]), key);
        for file in [
            "[default]\naws_access_key_id=AKIA\naws_secret_access_key=a/b+c=",
            "# mine\r\n[default]\r\n\r\nAWS_ACCESS_KEY_ID = AKIA \r\naws_secret_access_key = \"a/b+c=\"\r\n",
            "[work]\naws_access_key_id=AKIA\naws_secret_access_key=a/b+c=",
            "[work]\naws_access_key_id=X\n[default]\naws_access_key_id=AKIA\naws_secret_access_key=a/b+c=",
        ] {
            assert_eq!(read(&[("credentials", file)]), key, "{file}");
        }
    }

    #[test]
    fn a_role_is_taken_but_no_file_or_program_that_the_secret_names() {
        let file = "[default]\nrole_arn = arn:x\nweb_identity_token_file = /token\ncredential_process = id";
        assert_eq!(read(&[("credentials", file)]), Ok(Identity::Role("arn:x".into())));
        assert!(read(&[("credentials", "[a]\nrole_arn=1\n[b]\nrole_arn=2")]).unwrap_err().contains("[default]"));
        assert!(read(&[("aws_access_key_id", "AKIA")]).unwrap_err().contains("aws_secret_access_key"));
    }

    #[test]
    fn a_hosted_clusters_endpoint_is_https_and_no_metadata_address() {
        assert_eq!(permitted("https://ec2.example.com/").as_deref(), Some("https://ec2.example.com"));
        for url in [
            "http://ec2.example.com",
            "https://169.254.169.254",
            "https://2852039166",
            "https://[fd00:ec2::254]",
            "ec2",
        ] {
            assert_eq!(permitted(url), None, "{url}");
        }
    }
}
