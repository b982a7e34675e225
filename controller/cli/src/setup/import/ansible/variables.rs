//! The few variables that say how to reach a host. All others, and so every password, are dropped as they are read.

use crate::setup::import::source::Located;
use crate::setup::import::yaml::{Content, Node};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Of several names for one thing, Ansible's connection plugins take the last that is set.
pub const SSH_ADDRESS: &[&str] = &["ansible_host", "ansible_ssh_host"];
pub const SSH_USER: &[&str] = &["ansible_user", "ansible_ssh_user"];
pub const SSH_PORT: &[&str] = &["ansible_port", "ansible_ssh_port"];
pub const WINRM_ADDRESS: &[&str] = &["ansible_ssh_host", "ansible_host", "ansible_winrm_host", "ansible_psrp_host"];
pub const WINRM_USER: &[&str] = &["ansible_ssh_user", "ansible_user", "ansible_winrm_user", "ansible_psrp_user"];
pub const CONNECTION: &[&str] = &["ansible_connection"];
pub const SHELL: &[&str] = &["ansible_shell_type"];
pub const OS: &[&str] = &["os"];
/// Not a variable: how any variable spells `os=windows`.
pub const TAINT: &[&str] = &["the os taint"];
const PRIORITY: &[&str] = &["ansible_group_priority"];
const KEPT: [&[&str]; 7] = [WINRM_ADDRESS, WINRM_USER, SSH_PORT, CONNECTION, SHELL, OS, PRIORITY];

#[derive(Default)]
pub struct Variables(BTreeMap<&'static str, Rc<Located>>);

impl Variables {
    pub fn from_yaml(map: &Node) -> Result<Self> {
        let mut variables = Self::default();
        for (name, value) in
            map.entries().with_context(|| format!("{}: write variables as NAME: VALUE", map.location))?
        {
            match &value.content {
                Content::Empty => {}
                Content::Text(text) => variables.set(&name.text, value.location.holds(text)),
                Content::List(_) | Content::Map(_) => {
                    // No name, address or port is empty, so a list in place of one is refused later.
                    variables.set(&name.text, value.location.holds(""));
                    variables.note_taints_below(value);
                }
            }
        }
        Ok(variables)
    }

    pub fn set(&mut self, name: &str, value: Located) {
        self.note_taint(&value);
        if let Some(kept) = KEPT.into_iter().flatten().find(|kept| kept.eq_ignore_ascii_case(name)) {
            self.0.insert(kept, value.into());
        }
    }

    pub fn overlay(&mut self, stronger: &Self) {
        self.0.extend(stronger.0.clone());
    }

    pub fn get(&self, names: &[&str]) -> Option<&Located> {
        names.iter().rev().find_map(|name| self.0.get(*name)).map(Rc::as_ref)
    }

    /// In any letter case, and with or without a collection's name before it.
    pub fn is_one_of(&self, names: &[&str], words: &[&str]) -> bool {
        let last = self.get(names).and_then(|value| value.text.trim().rsplit('.').next());
        last.is_some_and(|last| words.iter().any(|word| word.eq_ignore_ascii_case(last)))
    }

    pub fn priority(&self) -> Result<i64> {
        let Some(Located { text, location }) = self.get(PRIORITY) else { return Ok(1) };
        text.parse().ok().with_context(|| format!("{location}: ansible_group_priority must be a whole number"))
    }

    /// The label `kubernetes.io/os=windows` is no taint, so `/` and `.` do not end a word.
    fn note_taint(&mut self, value: &Located) {
        let words = value.text.split(|c: char| !c.is_alphanumeric() && !"=/.-_".contains(c));
        let mut pairs = words.filter_map(|word| word.rsplit_once('='));
        let found = pairs.find(|(key, os)| key.rsplit('=').next() == Some("os") && os.eq_ignore_ascii_case("windows"));
        self.0.extend(found.map(|(_, os)| (TAINT[0], value.location.holds(os).into())));
    }

    fn note_taints_below(&mut self, node: &Node) {
        match &node.content {
            Content::Empty => {}
            Content::Text(text) => self.note_taint(&node.location.holds(text)),
            Content::List(items) => items.iter().for_each(|item| self.note_taints_below(item)),
            Content::Map(entries) => {
                if let [Some(key), Some(value)] = ["key", "value"].map(|field| node.get(field).and_then(Node::text)) {
                    self.note_taint(&node.location.holds(format!("{key}={value}")));
                }
                entries.iter().for_each(|(_, value)| self.note_taints_below(value));
            }
        }
    }
}
