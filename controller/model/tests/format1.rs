//! Every record that version 0.1.0 kept in annotations is converted whole.
#![cfg(test)]

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use winpool_api::{WindowsCluster, WindowsHost, WindowsNodePool, keys};
use winpool_model::format1::Format1;

/// The annotations that users write, and that stay where they are.
const REQUESTS: [&str; 4] = [keys::DELETE_FIRST, keys::RETRY, keys::REBOOT, keys::PATCH];

/// The scalars of a document, which a conversion may move but must not lose. An intent's kind becomes a field's name.
fn values(document: &Value) -> Vec<String> {
    match document {
        Value::Null => vec![],
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "do").flat_map(|(_, value)| values(value)).collect()
        }
        Value::Array(items) => items.iter().flat_map(values).collect(),
        scalar => vec![scalar.to_string()],
    }
}

/// Returns how many annotations were converted.
fn assert_converted<K: Format1<State: Serialize> + DeserializeOwned>(stored: Value) -> usize {
    let object: K = serde_json::from_value(stored).unwrap();
    let mut converted = values(&json!(object.convert().unwrap()));
    let records: Vec<_> = object.annotations().iter().filter(|(key, _)| !REQUESTS.contains(&key.as_str())).collect();
    for (key, text) in &records {
        assert!(K::ANNOTATIONS.contains(&key.as_str()), "{key} is not converted");
        let document = serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or(json!(text));
        for value in values(&document) {
            let found = converted.iter().position(|other| *other == value);
            converted.swap_remove(found.unwrap_or_else(|| panic!("{value} of {key} is lost")));
        }
    }
    records.len()
}

#[test]
fn every_stored_value_is_converted() {
    let mut counts = [0; 3];
    for line in include_str!("../../api/tests/stored.jsonl").lines() {
        let object: Value = serde_json::from_str(line).unwrap();
        match object["kind"].as_str().unwrap() {
            "WindowsNodePool" => counts[0] += assert_converted::<WindowsNodePool>(object),
            "WindowsHost" => counts[1] += assert_converted::<WindowsHost>(object),
            "WindowsCluster" => counts[2] += assert_converted::<WindowsCluster>(object),
            _ => {}
        }
    }
    assert!(!counts.contains(&0), "{counts:?}");
}

fn convert(ledger: &str) -> Result<Value, String> {
    let mut pool = WindowsNodePool::new("win", Default::default());
    pool.metadata.annotations = Some([("winpool.io/ledger".into(), ledger.into())].into());
    pool.convert().map(|state| json!(state))
}

#[test]
fn intents_keep_their_kinds_and_renamed_fields_their_meaning() {
    let ledger = json!({
        "uid": "u",
        "intents": [{"do": "turn", "name": "a", "generation": 3, "change": null, "repair": null}, {"do": "delete", "name": "b"}],
        "withdrawn": [{"do": "create", "name": "c", "token": "t", "place": "zone"}],
        "autoscaled": {"size": 1, "unhelped": {"pod": "2027-01-01T00:00:00Z"}},
    });
    let state = convert(&ledger.to_string()).unwrap();
    assert_eq!(
        json!([state["poolUID"], state["intents"][0]["disrupt"]["generation"], state["intents"][1]]),
        json!(["u", 3, {"delete": {"name": "b"}}])
    );
    assert_eq!(state["withdrawn"], json!([{"create": {"name": "c", "nonce": "t", "failureDomain": "zone"}}]));
    assert_eq!(state["autoscaled"]["ignoredPods"], ledger["autoscaled"]["unhelped"]);
}

#[test]
fn a_damaged_ledger_is_an_error_and_never_an_empty_record() {
    for ledger in [r#"{"keptVersion":"4.20","#, "", "null", "[]", r#"{"intents":[7]}"#, r#"{"proven":[{"files":3}]}"#] {
        assert!(convert(ledger).is_err(), "{ledger}");
    }
}
