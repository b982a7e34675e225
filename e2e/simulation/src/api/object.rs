//! One version of a stored object.

use serde_json::Value;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub struct Object(Arc<Stored>);

struct Stored {
    value: Value,
    json: OnceLock<String>,
}

/// Empty for anything but a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but an array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Object {
    pub fn new(value: Value) -> Self {
        Self(Arc::new(Stored { value, json: OnceLock::new() }))
    }

    pub fn json(&self) -> &str {
        self.0.json.get_or_init(|| self.0.value.to_string())
    }

    pub fn to_value(&self) -> Value {
        self.0.value.clone()
    }

    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        text(&self["metadata"]["namespace"])
    }

    pub fn spec(&self) -> &Value {
        &self["spec"]
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn has_finalizers(&self) -> bool {
        !items(&self["metadata"]["finalizers"]).is_empty()
    }

    /// Null if the object has no such condition.
    pub fn condition(&self, kind: &str) -> &Value {
        items(&self["status"]["conditions"]).iter().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.value
    }
}
