//! What an HTTP request asks of an API server.

use super::kind::Kind;
use super::selector::Selector;
use http::Method;
use http::request::Parts;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

pub struct Request {
    pub verb: Verb,
    pub kind: Kind,
    pub name: String,
    pub subresource: String,
    pub selector: Selector,
    pub resource_version: u64,
    pub is_paged: bool,
    pub continue_token: Option<usize>,
    pub body: Value,
}

impl Request {
    /// `None` for a kind that the server does not have.
    pub fn parse(is_hosted: bool, head: &Parts, body: &[u8]) -> Option<Self> {
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let (api_version, path) = match &segments[..] {
            ["api", version, path @ ..] => (version.to_string(), path),
            ["apis", group, version, path @ ..] => (format!("{group}/{version}"), path),
            _ => return None,
        };
        let mut selector = Selector::default();
        let path = match path {
            ["namespaces", namespace, path @ ..] if !path.is_empty() => {
                selector.namespace = namespace.to_string();
                path
            }
            path => path,
        };
        let segment = |index: usize| path.get(index).copied().unwrap_or_default();
        let verb = match head.method {
            Method::GET if segment(1).is_empty() => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ => Verb::Patch,
        };
        let mut request = Self {
            verb,
            kind: Kind::find(is_hosted, &api_version, segment(0))?,
            name: segment(1).into(),
            subresource: segment(2).into(),
            selector,
            resource_version: 0,
            is_paged: false,
            continue_token: None,
            body: if body.is_empty() { Value::Null } else { serde_json::from_slice(body).unwrap() },
        };
        if verb == Verb::Patch {
            assert_eq!(head.headers["content-type"], "application/merge-patch+json", "no other patch is simulated");
        }
        for (key, value) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
            match &*key {
                "watch" => request.verb = Verb::Watch,
                "labelSelector" => request.selector.require_labels(&value),
                "fieldSelector" => request.selector.require_fields(&value),
                "resourceVersion" => request.resource_version = value.parse().unwrap(),
                "limit" => request.is_paged = true,
                "continue" => request.continue_token = value.parse().ok(),
                _ => {}
            }
        }
        Some(request)
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }
}
