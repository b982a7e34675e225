//! An Ansible inventory: groups, hosts, and whose variable wins. Unlike in Ansible, names match in any letter case.

pub mod ini;
mod pattern;
pub mod select;
pub mod tree;
mod variables;

use super::source::{Located, Source, SourceLocation};
use super::yaml;
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use variables::Variables;

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";
const MAX_GROUPS: usize = 1000;
const MAX_GROUP_DEPTH: usize = 32;
/// A host counts once for each line that names it.
const MAX_MENTIONS: usize = 20_000;

/// Whose variables a file in `group_vars` or `host_vars` holds.
pub enum Owner<'a> {
    Group(&'a str),
    Host(&'a str),
}

/// Both maps are by name in lower case.
pub struct Inventory {
    groups: BTreeMap<String, Group>,
    hosts: BTreeMap<String, Member>,
    mentions: usize,
}

#[derive(Default)]
struct Group {
    name: String,
    /// Each with the line that makes it a parent.
    parents: BTreeMap<String, SourceLocation>,
    variables: Variables,
    from_files: Variables,
}

struct Member {
    name: Located,
    /// Its position among the hosts, as they are first named.
    order: usize,
    groups: BTreeSet<String>,
    variables: Variables,
}

/// A group's distance from `all`, and the groups that it is part of, with itself.
#[derive(Clone)]
struct Lineage<'a> {
    depth: usize,
    groups: BTreeSet<&'a str>,
}

/// A host with every group that it is in, and the variables that it ends up with.
struct Resolved<'a> {
    name: &'a Located,
    groups: BTreeSet<&'a str>,
    variables: Variables,
}

impl Default for Inventory {
    fn default() -> Self {
        let implicit = [ALL, UNGROUPED].map(|name| (name.into(), Group { name: name.into(), ..Default::default() }));
        Self { groups: implicit.into(), hosts: BTreeMap::new(), mentions: 0 }
    }
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    fn group(&mut self, name: &Located) -> Result<&mut Group> {
        let key = name.text.to_lowercase();
        let has_room = self.groups.len() < MAX_GROUPS || self.groups.contains_key(&key);
        ensure!(has_room, "{}: there are more than {MAX_GROUPS} groups: import a part of the inventory", name.location);
        Ok(self.groups.entry(key).or_insert_with(|| Group { name: name.text.clone(), ..Default::default() }))
    }

    fn add_child(&mut self, parent: &str, child: &Located) -> Result<()> {
        ensure!(!child.text.eq_ignore_ascii_case(ALL), "{}: all cannot be a child: remove it", child.location);
        self.group(child)?.parents.insert(parent.to_lowercase(), child.location.clone());
        Ok(())
    }

    fn add_hosts(&mut self, group: &str, pattern: &Located, variables: &Variables) -> Result<()> {
        let (names, port) = match pattern::expand(&pattern.text, MAX_MENTIONS - self.mentions) {
            Ok(expanded) => expanded,
            Err(fault) => bail!("{}: {fault}", pattern.location),
        };
        for name in names {
            self.mentions += 1;
            let member = self.hosts.entry(name.to_lowercase()).or_insert_with(|| {
                // Ansible reads the port of NAME:PORT only where it first meets the host.
                let mut variables = Variables::default();
                port.into_iter().for_each(|port| variables.set("ansible_port", pattern.location.holds(port)));
                Member { name: pattern.location.holds(name), order: self.mentions, groups: BTreeSet::new(), variables }
            });
            member.groups.insert(group.to_lowercase());
            member.variables.overlay(variables);
        }
        Ok(())
    }

    /// Returns a warning for each file that is encrypted.
    pub fn add_variable_files(&mut self, mut beside: impl FnMut(Owner) -> Result<Vec<Source>>) -> Result<Vec<String>> {
        let groups = self.groups.values_mut().map(|group| (Owner::Group(&group.name), &mut group.from_files));
        let hosts = self.hosts.values_mut().map(|host| (Owner::Host(&host.name.text), &mut host.variables));
        let mut warnings = Vec::new();
        for (owner, variables) in groups.chain(hosts) {
            for source in beside(owner)? {
                if source.text.starts_with("$ANSIBLE_VAULT") {
                    warnings.push(format!("{} is encrypted, and was not read.", source.name));
                    continue;
                }
                for document in yaml::parse(&source)? {
                    variables.overlay(&Variables::from_yaml(&document)?);
                }
            }
        }
        Ok(warnings)
    }

    fn resolve(&self) -> Result<Vec<Resolved<'_>>> {
        let mut lineages = BTreeMap::new();
        for name in self.groups.keys() {
            self.trace(name, &mut lineages, 0)?;
        }
        let mut ranked = Vec::new();
        for (key, group) in &self.groups {
            ranked.push((lineages[key.as_str()].depth, group.variables.priority()?, &group.name, key.as_str(), group));
        }
        ranked.sort_by_key(|(depth, priority, name, ..)| (*depth, *priority, *name));

        let mut members: Vec<_> = self.hosts.values().collect();
        members.sort_by_key(|member| member.order);
        let resolved = members.into_iter().map(|member| {
            let mut own: Vec<_> = member.groups.iter().map(String::as_str).collect();
            own.retain(|group| ![ALL, UNGROUPED].contains(group));
            own.extend(own.is_empty().then_some(UNGROUPED));
            let groups: BTreeSet<_> = own.iter().flat_map(|group| &lineages[group].groups).copied().collect();
            let ranked = || ranked.iter().filter(|(.., key, _)| groups.contains(key)).map(|(.., group)| group);
            // Every group's files beat every group's lines in the inventory.
            let layers = ranked().map(|group| &group.variables).chain(ranked().map(|group| &group.from_files));
            let mut variables = Variables::default();
            layers.chain([&member.variables]).for_each(|layer| variables.overlay(layer));
            Resolved { name: &member.name, groups, variables }
        });
        Ok(resolved.collect())
    }

    fn trace<'a>(&'a self, name: &'a str, known: &mut BTreeMap<&'a str, Lineage<'a>>, climbed: usize) -> Result<()> {
        if known.contains_key(name) {
            return Ok(());
        }
        let mut lineage = Lineage { depth: usize::from(name != ALL), groups: [ALL, name].into() };
        for (parent, location) in self.groups.get(name).into_iter().flat_map(|group| &group.parents) {
            let fault = "the groups form a loop, or are nested more than";
            ensure!(climbed < MAX_GROUP_DEPTH, "{location}: {fault} {MAX_GROUP_DEPTH} deep: remove a child");
            self.trace(parent, known, climbed + 1)?;
            let above = &known[parent.as_str()];
            ensure!(above.depth < MAX_GROUP_DEPTH, "{location}: {fault} {MAX_GROUP_DEPTH} deep: remove a child");
            lineage.depth = lineage.depth.max(above.depth + 1);
            lineage.groups.extend(&above.groups);
        }
        known.insert(name, lineage);
        Ok(())
    }
}
