//! Labels, taints and selectors, written as kubectl takes them.

use crate::setup::objects::list;
use serde_json::{Map, Value, json};

pub type Label = (String, String);

pub fn label(text: &str) -> Result<Label, &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

/// Null for none.
pub fn labels(labels: &[Label]) -> Value {
    if labels.is_empty() { Value::Null } else { labels.iter().cloned().collect() }
}

pub fn taint(text: &str) -> Result<Value, &'static str> {
    let (pair, effect) = text.rsplit_once(':').ok_or("write KEY=VALUE:EFFECT, such as team=payments:NoSchedule")?;
    Ok(match pair.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value, "effect": effect}),
        None => json!({"key": pair, "effect": effect}),
    })
}

/// A term's key, operator and value.
fn parts(term: &str) -> Option<(&str, &'static str, &str)> {
    let split = |(sign, operator)| term.split_once::<&str>(sign).map(|(key, value)| (key, operator, value));
    let alone = term.strip_prefix('!').map_or((term, "Exists", ""), |key| (key, "DoesNotExist", ""));
    let (key, operator, value) =
        [("!=", "NotIn"), ("==", "In"), ("=", "In")].into_iter().find_map(split).unwrap_or(alone);
    let (key, value) = (key.trim(), value.trim());
    let is_plain = key.chars().chain(value.chars()).all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    (is_plain && !key.is_empty()).then_some((key, operator, value))
}

pub fn selector(text: &str) -> Result<Value, &'static str> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    let (mut equal, mut expressions) = (Map::new(), Vec::new());
    for term in text.split(',').map(str::trim) {
        let (key, operator, value) =
            parts(term).ok_or("write KEY=VALUE, KEY!=VALUE, KEY or !KEY, separated by commas")?;
        match operator {
            "NotIn" => expressions.push(json!({"key": key, "operator": operator, "values": [value]})),
            "Exists" | "DoesNotExist" => expressions.push(json!({"key": key, "operator": operator})),
            _ if equal.contains_key(key) => return Err("a host has one value for a key: name each key once"),
            _ => drop(equal.insert(key.into(), value.into())),
        }
    }
    Ok(json!({"matchLabels": (!equal.is_empty()).then_some(equal), "matchExpressions": list(expressions)}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
    use kube::core::Selector;
    use winpool_samples::{check, word};

    /// kube's own way to write a selector is the oracle.
    #[test]
    fn a_selector_that_is_taken_means_what_was_typed() {
        let mut taken = 0;
        check(2000, word("aabb1/=!,$", 7), |typed| {
            let Ok(parsed) = selector(&typed) else { return };
            let written =
                Selector::try_from(serde_json::from_value::<LabelSelector>(parsed).unwrap()).unwrap().to_string();
            let terms = |text: &str| {
                let text = text.replace(" notin (", "!=").replace(')', "").replace("==", "=");
                text.split(',').map(String::from).collect::<std::collections::BTreeSet<_>>()
            };
            assert_eq!(terms(&written), terms(&typed));
            taken += 1;
        });
        assert!(taken > 300, "{taken}");
        for typed in ["a=b=c", "a!b", "!a=b", "!", "!=a", "a=$b"] {
            assert!(selector(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_label_and_a_taint_keep_their_parts() {
        check(200, (word("ab./-", 8), word("ab=ü$", 8)), |(key, value)| {
            assert_eq!(label(&format!("{key}={value}")), Ok((key.clone(), value.clone())));
            let expected = json!({"key": key, "value": value, "effect": "NoSchedule"});
            assert_eq!(taint(&format!("{key}={value}:NoSchedule")), Ok(expected));
        });
    }
}
