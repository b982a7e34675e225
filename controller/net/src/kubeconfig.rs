//! Kubeconfigs from Secrets, which may say where to connect but never what to run or read.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{Cluster, KubeConfigOptions, Kubeconfig};
use std::str::FromStr;
use std::time::Duration;
use url::{Host, Url};
use winpool_model::address::is_forbidden;
use winpool_model::text;

const NAMESPACE: &str = "{namespace}";
const MAX_BYTES: usize = 256 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// Where the controller reaches hosted API servers.
#[derive(Clone, Debug, PartialEq)]
pub enum HostedApi {
    /// The Service in the control plane's namespace.
    Service,
    /// The endpoint that the cluster's users have.
    External,
    /// Another URL for that Service, such as a forwarded port.
    Template(String),
}

impl FromStr for HostedApi {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "service" => Ok(Self::Service),
            "external" => Ok(Self::External),
            _ if Url::parse(&text.replace(NAMESPACE, "a")).is_ok_and(|url| url.scheme() == "https") => {
                Ok(Self::Template(text.into()))
            }
            _ => Err(format!(
                "give service, external, or an https URL in which {NAMESPACE} stands for the control plane's"
            )),
        }
    }
}

impl HostedApi {
    pub fn secret_name(&self) -> &'static str {
        if *self == Self::External { "admin-kubeconfig" } else { "service-network-admin-kubeconfig" }
    }

    pub async fn config(&self, bytes: &[u8], namespace: &str) -> Result<Config, &'static str> {
        let mut kubeconfig = parse(bytes)?;
        let cluster = current_cluster(&mut kubeconfig)?;
        let given = server(cluster)?;
        let service = format!("kube-apiserver.{namespace}.svc");
        match self {
            Self::External => {}
            Self::Service => cluster.server = Some(format!("https://{service}:{}", given.port().unwrap_or(443))),
            Self::Template(template) => {
                cluster.server = Some(template.replace(NAMESPACE, namespace));
                cluster.tls_server_name = Some(service);
            }
        }
        cluster.proxy_url = None;
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(|_| "lacks a usable user or CA")?;
        if *self != Self::External {
            config.proxy_url = None;
        }
        config.connect_timeout = Some(CONNECT_LIMIT);
        // A refused eviction is an answer, and not to be retried inside the client.
        config.default_retry = false;
        Ok(config)
    }
}

/// For the server that the kubeconfig itself names. The error completes the sentence "The kubeconfig …".
pub async fn config(bytes: &[u8]) -> Result<Config, &'static str> {
    HostedApi::External.config(bytes, "").await
}

/// The server and its CA.
pub fn endpoint(bytes: &[u8]) -> Result<(String, String), &'static str> {
    let mut kubeconfig = parse(bytes)?;
    let cluster = current_cluster(&mut kubeconfig)?;
    let authority = cluster.certificate_authority_data.as_ref().and_then(|data| BASE64_STANDARD.decode(data).ok());
    let authority = authority.and_then(|pem| String::from_utf8(pem).ok()).ok_or("has no CA")?;
    Ok((server(cluster)?.as_str().trim_end_matches('/').into(), authority))
}

/// No error quotes the text, which holds a key.
fn parse(bytes: &[u8]) -> Result<Kubeconfig, &'static str> {
    if bytes.len() > MAX_BYTES {
        return Err("is larger than 256 KiB");
    }
    let text = text::decode(bytes).exact().map_err(|_| "is neither UTF-8 nor UTF-16 with a byte order mark")?;
    let kubeconfig = Kubeconfig::from_yaml(&text).map_err(|_| "cannot be parsed")?;
    let users = || kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let clusters = || kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    if users().any(|user| user.exec.is_some() || user.auth_provider.is_some()) {
        Err("uses exec or an auth provider, which is refused")
    } else if users()
        .any(|user| user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some())
        || clusters().any(|cluster| cluster.certificate_authority.is_some())
    {
        Err("refers to a file, which is refused")
    } else if clusters().any(|cluster| cluster.insecure_skip_tls_verify == Some(true)) {
        Err("skips TLS verification, which is refused")
    } else {
        Ok(kubeconfig)
    }
}

fn current_cluster(kubeconfig: &mut Kubeconfig) -> Result<&mut Cluster, &'static str> {
    let context = kubeconfig.contexts.iter().find(|named| Some(&named.name) == kubeconfig.current_context.as_ref());
    let name = context.and_then(|named| Some(&named.context.as_ref()?.cluster));
    let cluster = kubeconfig.clusters.iter_mut().find(|named| Some(&named.name) == name);
    cluster.and_then(|named| named.cluster.as_mut()).ok_or("has no current cluster")
}

fn server(cluster: &Cluster) -> Result<Url, &'static str> {
    let url = cluster.server.as_ref().and_then(|server| Url::parse(server).ok());
    let url = url.filter(|url| url.scheme() == "https").ok_or("has no https server")?;
    // The address is shown in conditions, and handed to the hosts' programs.
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err("has a login or a query in its server's URL, which is refused");
    }
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    match url.host() {
        Some(Host::Domain(name)) if !name.chars().all(is_plain) => Err("has a server whose name is no DNS name"),
        Some(Host::Ipv4(address)) if is_forbidden(address.into()) => Err("names a link-local or metadata address"),
        Some(Host::Ipv6(address)) if is_forbidden(address.into()) => Err("names a link-local or metadata address"),
        _ => Ok(url),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn kubeconfig(cluster: Value, user: Value) -> Vec<u8> {
        let contexts = json!([{"name": "x", "context": {"cluster": "c", "user": "u"}}]);
        let (clusters, users) = (json!([{"name": "c", "cluster": cluster}]), json!([{"name": "u", "user": user}]));
        json!({"current-context": "x", "contexts": contexts, "clusters": clusters, "users": users})
            .to_string()
            .into_bytes()
    }

    #[tokio::test]
    async fn each_setting_leads_to_its_own_address() {
        let bytes = kubeconfig(json!({"server": "https://kube-apiserver:2040"}), json!({"token": "t"}));
        for (setting, url, tls_name) in [
            ("service", "https://kube-apiserver.a-b.svc:2040/", None),
            ("external", "https://kube-apiserver:2040/", None),
            ("https://{namespace}.example.com", "https://a-b.example.com/", Some("kube-apiserver.a-b.svc")),
        ] {
            let config = setting.parse::<HostedApi>().unwrap().config(&bytes, "a-b").await.unwrap();
            assert_eq!((config.cluster_url.to_string().as_str(), config.tls_server_name.as_deref()), (url, tls_name));
        }
        assert!("http://example.com".parse::<HostedApi>().is_err());
    }

    #[test]
    fn a_kubeconfig_that_windows_powershell_saved_is_read() {
        let plain = kubeconfig(json!({"server": "https://a", "certificate-authority-data": "UEVN"}), json!({}));
        let utf16: Vec<_> = [0xff, 0xfe].into_iter().chain(plain.iter().flat_map(|byte| [*byte, 0])).collect();
        assert_eq!(endpoint(&utf16), Ok(("https://a".into(), "PEM".into())));
    }

    #[test]
    fn a_kubeconfig_cannot_run_a_program_or_read_a_file() {
        let good = json!({"server": "https://api.example.com:6443", "certificate-authority-data": "UEVN"});
        assert_eq!(
            endpoint(&kubeconfig(good.clone(), json!({}))),
            Ok(("https://api.example.com:6443".into(), "PEM".into()))
        );
        for (cluster, user, fault) in [
            (good.clone(), json!({"exec": {"command": "true"}}), "exec"),
            (good.clone(), json!({"auth-provider": {"name": "oidc"}}), "auth provider"),
            (good.clone(), json!({"tokenFile": "token"}), "file"),
            (good, json!({"client-key": "key"}), "file"),
            (json!({"server": "https://a", "certificate-authority": "ca"}), json!({}), "file"),
            (json!({"server": "https://a", "insecure-skip-tls-verify": true}), json!({}), "TLS"),
            (json!({"server": "https://169.254.169.254", "certificate-authority-data": "UEVN"}), json!({}), "metadata"),
        ] {
            assert!(endpoint(&kubeconfig(cluster, user)).unwrap_err().contains(fault), "{fault}");
        }
    }
}
