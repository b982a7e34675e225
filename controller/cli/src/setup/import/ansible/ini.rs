//! Ansible's INI format.

use super::variables::Variables;
use super::{ALL, Inventory, UNGROUPED};
use crate::setup::import::source::{Located, Source, SourceLocation};
use anyhow::{Context, Result, bail};
use std::collections::HashSet;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Vars,
}

pub fn read(source: &Source, inventory: &mut Inventory) -> Result<()> {
    let (mut group, mut section) = (source.location(1).holds(UNGROUPED), Section::Hosts);
    let (mut defined, mut used) = (HashSet::from([ALL, UNGROUPED].map(String::from)), Vec::new());
    for (location, line) in source.lines() {
        if let Some(heading) = heading(line, &location)? {
            (group, section) = heading;
            inventory.group(&group)?;
            if section == Section::Vars {
                used.push(group.clone());
            } else {
                defined.insert(group.text.to_lowercase());
            }
            continue;
        }
        match section {
            Section::Hosts => {
                let (pattern, variables) = host_line(line, &location)?;
                inventory.add_hosts(&group.text, &pattern, &variables)?;
            }
            Section::Children => {
                let child = group_name(without_comment(line), &location)?;
                inventory.add_child(&group.text, &child)?;
                used.push(child);
            }
            Section::Vars => {
                let (name, value) = line.split_once('=').with_context(|| format!("{location}: write NAME=VALUE"))?;
                inventory.group(&group)?.variables.set(name.trim(), location.holds(unquote(value.trim())));
            }
        }
    }
    match used.iter().find(|group| !defined.contains(&group.text.to_lowercase())) {
        Some(group) => bail!("{}: no heading defines this group: check its spelling, or add one", group.location),
        None => Ok(()),
    }
}

fn heading(line: &str, location: &SourceLocation) -> Result<Option<(Located, Section)>> {
    let inner = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    // A host's name can start with a range or a bracketed address.
    let is_last = |rest: &str| rest.trim().is_empty() || rest.trim().starts_with(['#', ';']);
    let Some((inner, _)) = inner.filter(|(_, rest)| is_last(rest)) else { return Ok(None) };
    let (name, kind) = inner.split_once(':').unwrap_or((inner, "hosts"));
    let section = match kind.trim().to_lowercase().as_str() {
        "hosts" => Section::Hosts,
        "children" => Section::Children,
        "vars" => Section::Vars,
        _ => bail!("{location}: write a heading as [GROUP], [GROUP:vars] or [GROUP:children]"),
    };
    Ok(Some((group_name(name.trim(), location)?, section)))
}

fn group_name(name: &str, location: &SourceLocation) -> Result<Located> {
    let is_name = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ":[]=".contains(c));
    is_name
        .then(|| location.holds(name))
        .with_context(|| format!("{location}: expected a group's name, without spaces"))
}

/// Split as a shell would, which is what Ansible does.
fn host_line(line: &str, location: &SourceLocation) -> Result<(Located, Variables)> {
    let words = shlex::split(line).with_context(|| format!("{location}: a quote is not closed: close it"))?;
    let mut words = words.iter().take_while(|word| !word.starts_with(';'));
    let (pattern, mut variables) = (location.holds(words.next().map_or("", String::as_str)), Variables::default());
    for word in words {
        let (name, value) = word.split_once('=').filter(|(name, _)| !name.is_empty()).with_context(|| {
            format!("{location}: write each variable as NAME=VALUE, and quote a value that has spaces")
        })?;
        variables.set(name, location.holds(unquote(value)));
    }
    Ok((pattern, variables))
}

fn without_comment(text: &str) -> &str {
    let mut marks = text.match_indices(['#', ';']).map(|(at, _)| &text[..at]);
    marks.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(text).trim_end()
}

/// Ansible reads a value as a Python literal where it is one.
fn unquote(value: &str) -> String {
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split_once(quote));
    match quoted.filter(|(_, rest)| without_comment(rest).is_empty()) {
        Some((inner, _)) => inner.replace(r"\\", r"\"),
        None => without_comment(value).into(),
    }
}
