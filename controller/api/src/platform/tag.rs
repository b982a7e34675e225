//! The tags that users put on a cloud's VMs.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A tag, or on GCP a label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Tag {
    /// The tag's key.
    #[schemars(length(min = 1, max = 128))]
    pub key: String,
    /// The tag's value.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub value: String,
}

/// `rule` holds for each tag that the cloud accepts.
pub fn tag_rules(schema: &mut Schema, rule: &str, message: &str) {
    schema.insert("maxItems".into(), 25.into());
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["key"]));
    if let Some(items) = schema.get_mut("items") {
        items["x-kubernetes-validations"] = json!([
            {
                "rule": r"!self.key.matches(r'(?i)^(winpool-|kubernetes\.io/cluster/)')",
                "message": "winpool- and kubernetes.io/cluster/ keys are set for you: leave them out",
            },
            {"rule": rule, "message": message},
        ]);
    }
}
