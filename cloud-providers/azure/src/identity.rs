//! Tokens for Resource Manager, from a Secret alone. Neither the environment nor the metadata service is ever asked.

use async_trait::async_trait;
use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{ClientMethodOptions, ClientOptions, Context, Request, RetryOptions, Transport};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions,
};
use std::sync::Arc;
use url::Url;
use winpool_cloud::{Access, Cause, Fault, Service, Tokens};
use winpool_model::{Reason, StatusMessage};

#[derive(Debug)]
pub struct Identity {
    credential: Arc<dyn TokenCredential>,
    /// Resource Manager in the cluster's cloud.
    pub resource: &'static str,
}

pub fn cloud(name: &str) -> Result<(CloudConfiguration, &'static str), StatusMessage> {
    match name {
        "" | "AzurePublicCloud" => Ok((CloudConfiguration::AzurePublic, "https://management.azure.com/")),
        "AzureUSGovernmentCloud" => Ok((CloudConfiguration::AzureGovernment, "https://management.usgovcloudapi.net/")),
        "AzureChinaCloud" => Ok((CloudConfiguration::AzureChina, "https://management.chinacloudapi.cn/")),
        _ => Err(Reason::InvalidPlatformConfig.message(format!(
            "winpool knows Azure's public, US Government and China clouds, but not {name}. Use a BareMetal pool there."
        ))),
    }
}

pub fn new(access: &Access, http: reqwest::Client) -> Result<Identity, StatusMessage> {
    let (entries, (cloud, resource)) = (&access.entries, cloud(&access.site.cloud)?);
    let missing = || access.invalid("needs azure_client_id, and azure_client_secret unless it is a workload identity");
    let client = entries.expose("azure_client_id").ok_or_else(missing)?.to_string();
    let tenant = entries.expose("azure_tenant_id").unwrap_or(&access.site.tenant);
    let redirect = access.endpoint(Service::Entra).map(|url| Arc::new(EntraOverride(url.clone())) as Arc<dyn Policy>);
    let client_options = ClientOptions {
        cloud: Some(Arc::new(cloud)),
        per_try_policies: redirect.into_iter().collect(),
        retry: RetryOptions::none(),
        transport: Some(Transport::new(Arc::new(http))),
        ..Default::default()
    };
    let credential = match entries.expose("azure_client_secret") {
        Some(secret) => {
            let options = Some(ClientSecretCredentialOptions { client_options });
            ClientSecretCredential::new(tenant, client, secret.to_string().into(), options).map(|made| made as _)
        }
        None => {
            let (assertion, options) = (
                Federated(access.tokens_for("api://AzureADTokenExchange")),
                ClientAssertionCredentialOptions { client_options },
            );
            ClientAssertionCredential::new(tenant.into(), client, assertion, Some(options)).map(|made| made as _)
        }
    };
    Ok(Identity {
        credential: credential.map_err(|_| access.invalid("has an azure_tenant_id that is no tenant's ID"))?,
        resource,
    })
}

impl Identity {
    pub async fn token(&self) -> Result<AccessToken, Fault> {
        self.credential.get_token(&[&format!("{}.default", self.resource)], None).await.map_err(|error| {
            // The credential wraps Entra's refusal in an error that has no status.
            let status = error.http_status().or_else(|| error.downcast_ref::<azure_core::Error>()?.http_status());
            let fault = match (status.map(u16::from), Fault::within(&error)) {
                (Some(429), _) => Fault::Throttled(std::time::Duration::ZERO),
                (Some(400..500), said) => Cause::Credentials.fault(format!("Entra says: {said}")),
                (_, other) => other,
            };
            fault.caused_by(error)
        })
    }

    pub fn is_for(&self, url: &Url) -> bool {
        Url::parse(self.resource).is_ok_and(|own| own.origin() == url.origin())
    }
}

#[derive(Debug)]
struct Federated(Tokens);

#[async_trait]
impl ClientAssertion for Federated {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        self.0
            .mint()
            .await
            .map(|token| token.expose().into())
            .map_err(|fault| azure_core::Error::with_error(ErrorKind::Credential, fault, "no token to exchange"))
    }
}

/// Sends token requests where the operator says that Entra is.
#[derive(Debug)]
struct EntraOverride(Url);

#[async_trait]
impl Policy for EntraOverride {
    async fn send(&self, context: &Context, request: &mut Request, next: &[Arc<dyn Policy>]) -> PolicyResult {
        *request.url_mut() = self.0.join(request.url().path())?;
        match next.split_first() {
            Some((first, rest)) => first.send(context, request, rest).await,
            None => Err(azure_core::Error::with_message(ErrorKind::Other, "the pipeline has no transport")),
        }
    }
}
