//! What a release stored must open whole in every later one. `stored.jsonl` has objects as version 0.1.0 writes them, and
//! `fields.txt` what its schemas allow. Add lines for new fields, and never change one.
#![cfg(test)]

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use winpool_api::{WindowsCluster, WindowsHost, WindowsMachine, WindowsNodePool, WindowsRelease};

fn assert_kept(stored: &Value, read: &Value, path: &str) {
    match stored {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, &read[name], &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| assert_kept(item, &read[index], path));
        }
        _ => assert_eq!(stored, read, "{path}"),
    }
}

fn assert_opens<T: Serialize + DeserializeOwned>(stored: &Value, name: &str) {
    assert_kept(stored, &json!(T::deserialize(stored).unwrap()), name);
}

#[test]
fn every_stored_field_is_read_and_written_back() {
    for line in include_str!("stored.jsonl").lines() {
        let object: Value = serde_json::from_str(line).unwrap();
        match object["kind"].as_str().unwrap() {
            "WindowsMachine" => assert_opens::<WindowsMachine>(&object, "machine"),
            "WindowsHost" => assert_opens::<WindowsHost>(&object, "host"),
            "WindowsCluster" => assert_opens::<WindowsCluster>(&object, "cluster"),
            "WindowsRelease" => assert_opens::<WindowsRelease>(&object, "release"),
            _ => assert_opens::<WindowsNodePool>(&object, "pool"),
        }
    }
}

/// A line for each field with its type, ending in `?` if it may be left out, and one for each value of an enum.
fn describe(schema: &Value, path: &str, mark: &str, lines: &mut BTreeSet<String>) {
    match schema["enum"].as_array() {
        Some(values) => lines.extend(values.iter().filter_map(Value::as_str).map(|it| format!("{path} = {it}{mark}"))),
        None => drop(lines.insert(format!("{path} {}{mark}", schema["type"].as_str().unwrap_or("any")))),
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        describe(field, &format!("{path}.{name}"), if is_required { "" } else { "?" }, lines);
    }
    if schema["items"].is_object() {
        describe(&schema["items"], &format!("{path}[]"), "", lines);
    }
}

#[test]
fn no_field_is_removed_retyped_or_made_required() {
    let mut now = BTreeSet::new();
    for crd in winpool_api::crds() {
        let schema = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"];
        describe(schema, &crd.spec.names.kind, "", &mut now);
    }
    let stored: BTreeSet<_> = include_str!("fields.txt").lines().map(String::from).collect();
    let is_kept = |line: &&String| now.contains(*line) || now.contains(&format!("{line}?"));
    assert_eq!(stored.iter().find(|line| !is_kept(line)), None);
    let new: Vec<_> = now.difference(&stored).cloned().collect();
    assert!(new.is_empty(), "Add to fields.txt:\n{}\n", new.join("\n"));
}
