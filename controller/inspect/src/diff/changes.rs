//! The fields in which two specs differ.

use serde_json::Value;
use std::collections::BTreeSet;

/// Null stands for unset. A list is one field.
#[derive(Debug, PartialEq)]
pub struct Change {
    pub path: Vec<String>,
    pub from: Value,
    pub to: Value,
}

pub fn between(from: &Value, to: &Value) -> Vec<Change> {
    if from == to {
        return vec![];
    }
    let keys =
        |side: &Value| side.as_object().into_iter().flat_map(|fields| fields.keys()).cloned().collect::<Vec<_>>();
    let keys: BTreeSet<_> = [keys(from), keys(to)].concat().into_iter().collect();
    if keys.is_empty() {
        return vec![Change { path: vec![], from: from.clone(), to: to.clone() }];
    }
    let below = |key: String| {
        let mut changes = between(&from[&key], &to[&key]);
        changes.iter_mut().for_each(|change| change.path.insert(0, key.clone()));
        changes
    };
    keys.into_iter().flat_map(below).collect()
}

impl Change {
    /// `spec` with this change and no other.
    pub fn alone(&self, spec: &Value) -> Value {
        fn set(at: &Value, path: &[String], to: &Value) -> Value {
            let Some((key, rest)) = path.split_first() else { return to.clone() };
            let mut fields = at.as_object().cloned().unwrap_or_default();
            fields.insert(key.clone(), set(&at[key], rest, to));
            fields.retain(|_, field| !field.is_null());
            fields.into()
        }
        set(spec, &self.path, &self.to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_field_is_a_change_that_can_be_made_alone() {
        let from = json!({"replicas": 1, "labels": {"a.b/c": "1"}, "node": null, "taints": [1]});
        let to = json!({"replicas": 1, "labels": null, "node": {"kubelet": {"maxPods": 9}, "domain": null}, "taints": [1, 2]});
        let changes = between(&from, &to);
        let paths: Vec<_> = changes.iter().map(|change| change.path.join(" ")).collect();
        assert_eq!(paths, ["labels a.b/c", "node kubelet maxPods", "taints"]);
        assert_eq!(changes[0].alone(&from), json!({"replicas": 1, "labels": {}, "taints": [1]}));
        assert_eq!(changes[1].alone(&from)["node"], json!({"kubelet": {"maxPods": 9}}));
    }
}
