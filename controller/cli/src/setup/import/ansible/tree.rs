//! Ansible's YAML format.

use super::Inventory;
use super::variables::Variables;
use crate::setup::import::source::Located;
use crate::setup::import::yaml::{Content, Node};
use anyhow::{Context, Result, bail};

const EXPORT: &str = "for any other inventory, import what ansible-inventory --list --yaml prints";

pub fn read(document: &Node, inventory: &mut Inventory) -> Result<()> {
    let groups = document.entries().with_context(|| format!("{}: expected groups; {EXPORT}", document.location))?;
    groups.iter().try_for_each(|(name, body)| group(name, body, inventory))
}

fn group(name: &Located, body: &Node, inventory: &mut Inventory) -> Result<()> {
    let unknown = |key: &Located| format!("{}: a group has only hosts, vars and children; {EXPORT}", key.location);
    inventory.group(name)?;
    for (key, section) in body.entries().with_context(|| unknown(name))? {
        match key.text.to_lowercase().as_str() {
            "vars" => inventory.group(name)?.variables.overlay(&Variables::from_yaml(section)?),
            "hosts" => {
                each(section, |pattern, body| inventory.add_hosts(&name.text, pattern, &Variables::from_yaml(body)?))?;
            }
            "children" => each(section, |child, body| {
                inventory.add_child(&name.text, child)?;
                group(child, body, inventory)
            })?,
            _ => bail!(unknown(key)),
        }
    }
    Ok(())
}

/// Ansible takes one name alone in place of a map.
fn each(section: &Node, mut visit: impl FnMut(&Located, &Node) -> Result<()>) -> Result<()> {
    let location = &section.location;
    match section.text() {
        Some(name) if !name.contains(char::is_whitespace) => {
            visit(&location.holds(name), &Node { location: location.clone(), content: Content::Empty })
        }
        _ => {
            let entries =
                section.entries().with_context(|| format!("{location}: write each as NAME: on its own line"))?;
            entries.iter().try_for_each(|(name, body)| visit(name, body))
        }
    }
}
