//! Picks an inventory's Windows hosts, and works out how SSH reaches each.

use super::variables::{CONNECTION, OS, SHELL, SSH_ADDRESS, SSH_PORT, SSH_USER, TAINT, WINRM_ADDRESS, WINRM_USER};
use super::{Inventory, Resolved};
use crate::setup::import::{Found, Host};
use anyhow::{Result, ensure};

const WINRM_PORTS: [&str; 2] = ["5985", "5986"];
const NAMES_IN_A_NOTE: usize = 5;

pub fn windows_hosts(inventory: &Inventory, groups: &[String]) -> Result<Found> {
    let mut hosts = inventory.resolve()?;
    hosts.retain(|host| !host.variables.is_one_of(CONNECTION, &["local"]));
    let mut warnings = Vec::new();
    if !groups.is_empty() {
        let is_in = |host: &Resolved, group: &String| host.groups.contains(group.to_lowercase().as_str());
        for group in groups {
            ensure!(hosts.iter().any(|host| is_in(host, group)), "no host is in the group {group}: check --group");
        }
        hosts.retain(|host| groups.iter().any(|group| is_in(host, group)));
    } else if hosts.iter().any(is_windows) {
        let others = names(hosts.iter().filter(|host| !is_windows(host)));
        warnings.extend(
            others.map(|names| format!("Left out, as not marked as Windows: {names}. --group chooses others.")),
        );
        hosts.retain(is_windows);
    } else {
        warnings.push("No host is marked as Windows, so all were taken. --group chooses some.".into());
    }
    ensure!(!hosts.is_empty(), "every host has ansible_connection=local: give an inventory with Windows hosts");
    let over_winrm = names(hosts.iter().filter(|host| uses_winrm(host)));
    warnings.extend(
        over_winrm.map(|names| format!("Reached by WinRM until now, and so in need of sshd on port 22: {names}.")),
    );
    Ok(Found { hosts: hosts.iter().map(reach).collect(), warnings })
}

/// A playbook may be what names the connection, so the port counts too.
fn uses_winrm(host: &Resolved) -> bool {
    match host.variables.get(CONNECTION) {
        Some(_) => host.variables.is_one_of(CONNECTION, &["winrm", "psrp"]),
        None => host.variables.is_one_of(SSH_PORT, &WINRM_PORTS),
    }
}

fn is_windows(host: &Resolved) -> bool {
    let mut words = host.groups.iter().flat_map(|group| group.split(|c: char| !c.is_alphabetic()));
    uses_winrm(host)
        || host.variables.is_one_of(SHELL, &["cmd", "powershell"])
        || host.variables.is_one_of(OS, &["windows"])
        || words.any(|word| word == "win" || word.starts_with("windows"))
}

fn reach(host: &Resolved) -> Host {
    let get = |names| host.variables.get(names).cloned();
    let (address, user, port) =
        if uses_winrm(host) { (WINRM_ADDRESS, WINRM_USER, None) } else { (SSH_ADDRESS, SSH_USER, get(SSH_PORT)) };
    Host {
        name: host.name.text.clone(),
        location: host.name.location.clone(),
        address: get(address).unwrap_or(host.name.clone()),
        port,
        user: get(user),
        os_taint: get(TAINT).or(get(OS).filter(|os| os.text.eq_ignore_ascii_case("windows"))),
    }
}

fn names<'a>(hosts: impl Iterator<Item = &'a Resolved<'a>>) -> Option<String> {
    let all: Vec<_> = hosts.map(|host| host.name.text.as_str()).collect();
    match all.len() {
        0 => None,
        1..=NAMES_IN_A_NOTE => Some(all.join(", ")),
        count => Some(format!("{} and {} more", all[..NAMES_IN_A_NOTE].join(", "), count - NAMES_IN_A_NOTE)),
    }
}
