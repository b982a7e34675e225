//! Reads the Secrets and ConfigMaps that users name, always in the namespace of the object that names them.

use crate::context::Context;
use crate::error::request_failed;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use winpool_api::node::Node;
use winpool_model::facts::NodeFacts;
use winpool_model::registries::Registries;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::settings::Source;
use winpool_windows::call::Secrets;

pub struct Sources<'a> {
    pub context: &'a Context,
    pub namespace: &'a str,
}

impl Sources<'_> {
    fn missing(&self, kind: &str, name: &str) -> String {
        format!("The {kind} {name} does not exist. Create it in the namespace {}.", self.namespace)
    }

    pub async fn secret(&self, name: &str) -> Result<Source, StatusMessage> {
        let found =
            self.context.api::<Secret>(self.namespace).get_opt(name).await.map_err(|error| request_failed(&error))?;
        let data = found.ok_or_else(|| Reason::SecretNotFound.message(self.missing("Secret", name)))?.data;
        Ok(Source {
            kind: "Secret",
            name: name.into(),
            entries: data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect(),
        })
    }

    async fn config_map(&self, name: &str) -> Result<Source, StatusMessage> {
        let found = self
            .context
            .api::<ConfigMap>(self.namespace)
            .get_opt(name)
            .await
            .map_err(|error| request_failed(&error))?;
        let found = found.ok_or_else(|| Reason::ConfigMapNotFound.message(self.missing("ConfigMap", name)))?;
        let texts = found.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let others = found.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        Ok(Source { kind: "ConfigMap", name: name.into(), entries: texts.chain(others).collect() })
    }

    /// `base` with more logins and CAs. An empty name stands for none.
    pub async fn registries(
        &self,
        mut base: Registries,
        pull_secret: &str,
        bundles: &[&str],
    ) -> Result<Registries, StatusMessage> {
        if !pull_secret.is_empty() {
            base.logins.0.extend(self.secret(pull_secret).await?.logins()?.0);
        }
        for name in bundles.iter().filter(|name| !name.is_empty()) {
            base.trusted_cas.extend(self.config_map(name).await?.certificates()?);
        }
        Ok(base)
    }

    pub async fn node(&self, settings: Node) -> Result<NodeFacts, StatusMessage> {
        let mut facts = NodeFacts::default();
        for script in settings.scripts.iter().flatten() {
            let text = self.config_map(&script.config_map.name.0).await?.script(script.config_map.key.as_deref())?;
            facts.scripts.insert(script.name.0.clone(), text);
        }
        Ok(NodeFacts { settings, ..facts })
    }

    /// All that can be read, and what is wrong with the first that cannot.
    pub async fn node_secrets(&self, node: &Node) -> (Secrets, Result<(), StatusMessage>) {
        let (mut secrets, mut outcome) = (Secrets::default(), Ok(()));
        if let Some(domain) = &node.domain {
            let account = |secret: Source| {
                ["username", "password"].into_iter().map(|key| Ok((key.into(), secret.line(key)?.into()))).collect()
            };
            outcome = self
                .secret(&domain.credentials_secret.name.0)
                .await
                .and_then(account)
                .map(|found| secrets.domain = Some(found));
        }
        for script in node.scripts.iter().flatten() {
            for named in script.secret_refs.iter().flatten() {
                let variables = self.secret(&named.name.0).await.and_then(|secret| secret.variables());
                outcome = outcome.and(
                    variables.map(|found| secrets.scripts.entry(script.name.0.clone()).or_default().extend(found)),
                );
            }
        }
        (secrets, outcome)
    }
}
