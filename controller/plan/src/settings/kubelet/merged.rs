//! The values that the kubelet ends up with: the pool's over winpool's, and those over the kubelet's own defaults.

use super::fields::{CONFIGURATION, Field, Kind};
use super::gates::{self, Presence};
use super::{NEWEST_MINOR, syntax};
use serde_json::Value;
use winpool_model::kubelet::kubelet_settings;

pub struct Merged<'a> {
    overrides: &'a Value,
    winpools: Value,
    pub minor: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Pool,
    Winpool,
    Kubelet,
}

impl<'a> Merged<'a> {
    pub fn new(overrides: &'a Value, minor: u32) -> Self {
        Self { overrides, winpools: kubelet_settings(minor), minor }
    }

    /// A path's parts are separated by '/', since map keys have dots. A map that both set comes with the pool's entries
    /// only. What has no value is `Null`.
    pub fn find(&self, path: &str) -> (Value, Source) {
        let field = field_at(path);
        let is_zero_duration = |value: &Value| {
            matches!(field, Some(Field { kind: Kind::Duration(_), .. }))
                && value.as_str().and_then(syntax::seconds) == Some(0.0)
        };
        let written = match self.overridden(path) {
            Some(value) => Some((value, Source::Pool)),
            None => self.winpools.pointer(&format!("/{path}")).map(|value| (value, Source::Winpool)),
        };
        match written {
            Some((value, source)) if !value.is_null() && !is_zero_duration(value) => (value.clone(), source),
            _ => {
                let default = field.and_then(|field| serde_json::from_str(field.default?).ok());
                (default.unwrap_or_default(), Source::Kubelet)
            }
        }
    }

    /// A `null` on the way deletes all that is below it.
    fn overridden(&self, path: &str) -> Option<&Value> {
        path.split('/')
            .try_fold(self.overrides, |value, name| if value.is_null() { Some(value) } else { value.get(name) })
    }

    pub fn get(&self, path: &str) -> Value {
        self.find(path).0
    }

    /// Text as it is, and anything else as JSON.
    pub fn text(&self, path: &str) -> String {
        match self.get(path) {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }

    /// A number, or a duration's seconds.
    pub fn number(&self, path: &str) -> f64 {
        let value = self.get(path);
        value.as_f64().or(value.as_str().and_then(syntax::seconds)).unwrap_or(0.0)
    }

    pub fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).as_array().cloned().unwrap_or_default()
    }

    /// Whether it is other than Go's zero value. A struct is a pointer where that matters, so an empty one counts.
    pub fn is_set(&self, path: &str) -> bool {
        match self.get(path) {
            Value::Null => false,
            Value::Bool(is_on) => is_on,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => {
                matches!(field_at(path), Some(Field { kind: Kind::Struct(_), .. }))
                    || entries.values().any(|value| !value.is_null())
            }
        }
    }

    /// `None` for a gate that this minor lacks, and for a default that is newer than the data.
    pub fn is_gate_on(&self, name: &str) -> Option<bool> {
        let Presence::Known(gate) = gates::presence(name, self.minor) else { return None };
        let given = |name: &str| self.get(&format!("featureGates/{name}")).as_bool();
        if self.minor > NEWEST_MINOR {
            return given(name);
        }
        let by_stage = match gate.stage {
            "alpha" => given("AllAlpha"),
            "beta" => given("AllBeta"),
            _ => None,
        };
        Some(given(name).or(by_stage).unwrap_or(gate.is_on))
    }

    /// The path for a message, with where its value comes from if the pool does not show that.
    pub fn describe(&self, path: &str) -> String {
        let name = path.replace('/', ".");
        match self.find(path) {
            (Value::Null, _) | (_, Source::Pool) => name,
            (value, Source::Winpool) => format!("{name} ({value}, set by winpool)"),
            (value, Source::Kubelet) => format!("{name} ({value}, the kubelet's default)"),
        }
    }
}

pub fn field_at(path: &str) -> Option<Field> {
    let (mut kind, mut found) = (CONFIGURATION, None);
    for name in path.split('/') {
        let field = *kind.fields().iter().find(|field| field.name == name)?;
        (kind, found) = (field.kind, Some(field));
    }
    found
}
