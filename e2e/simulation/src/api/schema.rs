//! Prunes, defaults and checks an object by the structural schema of winpool's real CRD. CEL rules are not evaluated.

use super::kind::Kind;
use super::object::{items, text};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::LazyLock;

static SCHEMAS: LazyLock<BTreeMap<String, Schema>> = LazyLock::new(|| {
    let definitions = winpool_api::crds().map(|definition| json!(definition.spec));
    let entry = |spec: &Value| {
        (text(&spec["names"]["kind"]).into(), Schema::new(&spec["versions"][0]["schema"]["openAPIV3Schema"]))
    };
    definitions.iter().map(entry).collect()
});

struct Schema {
    json_type: String,
    is_nullable: bool,
    keeps_unknown_fields: bool,
    required: Vec<String>,
    defaults: Vec<(String, Value)>,
    properties: BTreeMap<String, Schema>,
    /// Of an array's items or a map's values.
    elements: Option<Box<Schema>>,
}

/// The error names the field that is wrong.
pub fn admit(kind: Kind, part: &str, object: &mut Value) -> Result<(), String> {
    if !kind.is_winpools() || object[part].is_null() {
        return Ok(());
    }
    SCHEMAS[kind.names().kind].properties[part].admit(&mut object[part]).map_err(|fault| format!("{part}{fault}"))
}

impl Schema {
    fn new(given: &Value) -> Self {
        let properties = || given["properties"].as_object().into_iter().flatten();
        let elements = [&given["items"], &given["additionalProperties"]].into_iter().find(|found| found.is_object());
        Self {
            json_type: text(&given["type"]).into(),
            is_nullable: given["nullable"] == true,
            keeps_unknown_fields: given["x-kubernetes-preserve-unknown-fields"] == true,
            required: items(&given["required"]).iter().map(|name| text(name).into()).collect(),
            defaults: properties()
                .filter(|(_, field)| !field["default"].is_null())
                .map(|(name, field)| (name.clone(), field["default"].clone()))
                .collect(),
            properties: properties().map(|(name, field)| (name.clone(), Self::new(field))).collect(),
            elements: elements.map(|found| Box::new(Self::new(found))),
        }
    }

    fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.elements.as_deref())
    }

    fn admit(&self, value: &mut Value) -> Result<(), String> {
        match (self.json_type.as_str(), value) {
            _ if self.keeps_unknown_fields => {}
            ("", _) | ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("integer", Value::Number(_)) => {}
            (_, Value::Null) if self.is_nullable => {}
            ("array", Value::Array(elements)) => {
                elements.iter_mut().try_for_each(|element| self.elements.as_ref().unwrap().admit(element))?;
            }
            ("object", Value::Object(fields)) => {
                fields.retain(|name, field| {
                    self.field(name).is_some_and(|schema| schema.is_nullable || !field.is_null())
                });
                for (name, default) in &self.defaults {
                    if !fields.contains_key(name) {
                        fields.insert(name.clone(), default.clone());
                    }
                }
                if let Some(name) = self.required.iter().find(|name| !fields.contains_key(*name)) {
                    return Err(format!(".{name} is required"));
                }
                for (name, field) in fields {
                    self.field(name).unwrap().admit(field).map_err(|fault| format!(".{name}{fault}"))?;
                }
            }
            (wanted, _) => return Err(format!(" must be of type {wanted}")),
        }
        Ok(())
    }
}
