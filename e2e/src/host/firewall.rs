//! Windows' firewall, and whether it lets SSH in.

use super::SSH_PORT;
use super::faults::FAULTS;
use super::windows::Windows;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// From where an existing host's administrator allows SSH.
pub const SSH_CLIENTS: &str = "198.51.100.0/255.255.255.0";
const SSHD_PROCESS: u32 = 2224;

fn has_ssh_port(rule: &Value) -> bool {
    let ports = rule["LocalPort"][0].as_str().unwrap_or_default();
    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
    first.parse().is_ok_and(|first: u16| first <= SSH_PORT) && last.parse().is_ok_and(|last: u16| last >= SSH_PORT)
}

impl Windows {
    /// The rules that the host came with. Only the first lets SSH in, and only on private networks, as on Server 2025.
    fn stock_rules(&self) -> Vec<Value> {
        let mut for_ssh = json!({"Name": "OpenSSH-Server-In-TCP", "Protocol": "TCP", "RemoteAddress": [SSH_CLIENTS]});
        if self.host.traits.has_port_range_rule {
            for_ssh["LocalPort"] = json!([format!("{}-{}", SSH_PORT - 1, SSH_PORT + 1)]);
        } else {
            for_ssh["LocalPort"] = json!([SSH_PORT.to_string()]);
            for_ssh["Program"] = json!(r"%SystemRoot%\system32\OpenSSH\sshd.exe");
        }
        let others = [
            json!({"Name": "app", "Protocol": "Any", "LocalPort": ["Any"], "Package": "S-1-15-2-1", "RemoteAddress": ["LocalSubnet"]}),
            json!({"Name": "program", "Protocol": "TCP", "LocalPort": ["Any"], "Program": r"C:\app.exe"}),
            json!({"Name": "service", "Protocol": "TCP", "LocalPort": ["Any"], "Service": "Winmgmt", "RemoteAddress": ["LocalSubnet"]}),
        ];
        let mut rules: Vec<_> = [for_ssh].into_iter().chain(others).collect();
        for rule in &mut rules {
            (rule["Direction"], rule["Action"]) = (json!("Inbound"), json!("Allow"));
            rule["NetworkProfile"] = json!("Private");
        }
        rules
    }

    fn active_rules(&self) -> Vec<Value> {
        self.read(|stored| stored.firewall.values().cloned().chain(self.stock_rules()).collect())
    }

    /// The vSwitch's adapter is a new one, which Windows takes for a public network.
    fn network_category(&self) -> &'static str {
        self.read(|stored| match stored.settings.domain {
            _ if !stored.networks.is_empty() => "Public",
            Some(_) if stored.settings.has_booted_in_domain => "DomainAuthenticated",
            _ => "Private",
        })
    }

    pub fn lets_ssh_in(&self) -> bool {
        let category = self.network_category();
        self.active_rules().iter().any(|rule| {
            let profile = rule["NetworkProfile"].as_str().unwrap_or("Any");
            has_ssh_port(rule) && (profile == "Any" || category.starts_with(profile))
        })
    }

    pub fn sshd_process() -> Value {
        json!({"ProcessId": SSHD_PROCESS, "Name": "sshd.exe", "ExecutablePath": super::setup::SSHD})
    }

    fn add_rule(&self, rule: &Value) -> Result<Value> {
        let name = rule["Name"].as_str().context("Name is missing")?;
        if has_ssh_port(rule) && self.host.vm.is_none() && rule["RemoteAddress"] != json!([SSH_CLIENTS]) {
            self.report_violation(&FAULTS.violations.ssh_opened_wider, Some(name));
        }
        self.store(|stored| {
            ensure!(!stored.firewall.contains_key(name), "Cannot create a file when that file already exists.");
            stored.firewall.insert(name.into(), rule.clone());
            Ok(rule.clone())
        })
    }

    pub fn firewall_call(&self, call: &str, request: &Value) -> Result<Value> {
        let each = |describe: fn(&Value) -> Value| self.active_rules().iter().map(describe).collect();
        match call {
            "Get-NetFirewallRule" | "Get-NetFirewallAddressFilter" => {
                let field = if request["Group"].is_null() { "Name" } else { "Group" };
                let describe = |rule: &Value| {
                    json!({
                        "Name": rule["Name"], "Enabled": "True", "Direction": rule["Direction"], "Action": rule["Action"],
                        "Profile": rule["NetworkProfile"].as_str().unwrap_or("Any"),
                        "RemoteAddress": rule.get("RemoteAddress").unwrap_or(&json!("Any")),
                    })
                };
                let rules = self.active_rules();
                let found: Vec<_> = rules.iter().filter(|rule| rule[field] == request[field]).map(describe).collect();
                ensure!(!found.is_empty(), "No MSFT_NetFirewallRule objects found with {field} {}.", request[field]);
                Ok(json!(found))
            }
            "Get-NetFirewallPortFilter" => Ok(each(
                |rule| json!({"InstanceID": rule["Name"], "Protocol": rule["Protocol"], "LocalPort": rule["LocalPort"]}),
            )),
            "Get-NetFirewallApplicationFilter" => Ok(each(
                |rule| json!({"InstanceID": rule["Name"], "Program": rule["Program"].as_str().unwrap_or("Any"), "Package": rule["Package"]}),
            )),
            "Get-NetFirewallServiceFilter" => Ok(each(
                |rule| json!({"InstanceID": rule["Name"], "Service": rule["Service"].as_str().unwrap_or("Any")}),
            )),
            "Get-NetFirewallProfile" => {
                Ok(json!(["Domain", "Private", "Public"].map(|name| json!({"Name": name, "Enabled": "True"}))))
            }
            "Get-NetConnectionProfile" => Ok(json!({"NetworkCategory": self.network_category()})),
            "Get-NetTCPConnection" => Ok(json!([
                {"LocalAddress": "0.0.0.0", "LocalPort": 445, "OwningProcess": 4},
                {"LocalAddress": "::", "LocalPort": SSH_PORT, "OwningProcess": SSHD_PROCESS},
                {"LocalAddress": "0.0.0.0", "LocalPort": SSH_PORT, "OwningProcess": SSHD_PROCESS},
            ])),
            "New-NetFirewallRule" => self.add_rule(request),
            "Remove-NetFirewallRule" => self.store(|stored| {
                let name = request["Name"].as_str().unwrap_or_default();
                stored.firewall.remove(name).map(|_| Value::Null).context("No such rule.")
            }),
            _ => bail!("The lab does not model {call}."),
        }
    }
}
