//! Which objects a list or a watch is about.

use super::object::{Object, text};

#[derive(Clone, Default)]
pub struct Selector {
    /// Empty for all.
    pub namespace: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone)]
struct Requirement {
    path: Vec<String>,
    value: String,
    is_equal: bool,
}

impl Selector {
    pub fn require_labels(&mut self, selector: &str) {
        self.require(selector, |key| vec!["metadata".into(), "labels".into(), key.into()]);
    }

    pub fn require_fields(&mut self, selector: &str) {
        self.require(selector, |key| key.split('.').map(String::from).collect());
    }

    fn require(&mut self, selector: &str, path: fn(&str) -> Vec<String>) {
        for term in selector.split(',') {
            let (key, value) = term.split_once('=').expect("only = and != are simulated");
            let is_equal = !key.ends_with('!');
            self.requirements.push(Requirement {
                path: path(key.trim_end_matches('!')),
                value: value.into(),
                is_equal,
            });
        }
    }

    pub fn matches(&self, object: &Object) -> bool {
        let is_met = |requirement: &Requirement| {
            let found = requirement.path.iter().fold(&**object, |value, field| &value[field]);
            (text(found) == requirement.value) == requirement.is_equal
        };
        (self.namespace.is_empty() || self.namespace == object.namespace()) && self.requirements.iter().all(is_met)
    }
}
