//! The proxy and the mirrors of an external cluster, in the form that a HostedCluster has them.

use crate::text::{LocalReference, checked_text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

checked_text!(
    Repository,
    512,
    r"(\*\.)?[A-Za-z0-9][-A-Za-z0-9_.:/]*",
    "must be a registry or a repository in one, such as quay.io/team"
);

/// As in a HostedCluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy's URL for HTTP.
    pub http_proxy: Option<String>,
    /// The proxy's URL for HTTPS.
    pub https_proxy: Option<String>,
    /// Names and networks to reach directly, separated by commas. The cluster's own are added.
    pub no_proxy: Option<String>,
    /// ConfigMap with the proxy's CAs under ca-bundle.crt.
    #[serde(rename = "trustedCA")]
    pub trusted_ca: Option<LocalReference>,
}

/// As in a HostedCluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContentSource {
    /// The registry or repository that images name.
    pub source: Repository,
    /// The mirrors, which are tried in order before the source.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub mirrors: Vec<Repository>,
}
