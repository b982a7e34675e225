//! The real kubelet and kube-proxy of every supported minor, without a control plane. They check what is rendered for
//! them, and the data that `node.kubelet` is judged by. They are Linux builds, so this covers what both systems share.

mod data;
mod programs;
mod rendering;
mod sandbox;

use crate::real_programs::{config_warning, kube_proxy_understands};
use crate::support::required_path;
use programs::{Programs, for_each_minor};
use rendering::{Rendered, distinct, with_overrides};
use sandbox::Sandbox;
use serde::Deserialize;
use serde_json::{Value, json};
use winpool_plan::settings::kubelet;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    reading: Vec<Case>,
    starting: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// The minors that take the case: all, none, or FIRST-LAST.
    takes: String,
    #[serde(default)]
    since: u32,
    set: Value,
}

fn cases() -> Cases {
    serde_saphyr::from_str(&std::fs::read_to_string(programs::source("e2e/kubelet/overrides.yaml")).unwrap()).unwrap()
}

impl Case {
    fn is_taken_by(&self, minor: u32) -> bool {
        match self.takes.as_str() {
            "all" => true,
            "none" => false,
            range => {
                let (first, last) = range.split_once('-').unwrap();
                (first.parse().unwrap()..=last.parse().unwrap()).contains(&minor)
            }
        }
    }
}

/// `real` is given the rendering, and whether the kubelet is to take it.
fn compare_verdicts(cases: &[Case], minor: u32, real: impl Fn(&Rendered, bool) -> Result<(), String>) {
    let mut differences = Vec::new();
    for case in cases.iter().filter(|case| case.since <= minor) {
        let expected = case.is_taken_by(minor);
        let node = serde_json::from_value(json!({"kubelet": case.set})).unwrap();
        let winpools = kubelet::check(&node, minor).map_err(|refusal| refusal.message);
        for (judge, verdict) in [("winpool", winpools), ("kubelet", real(&with_overrides(minor, &case.set), expected))]
        {
            if verdict.is_ok() != expected {
                differences.push(format!("{judge} on {}: {verdict:?}", case.set));
            }
        }
    }
    assert!(differences.is_empty(), "1.{minor}:\n{}", differences.join("\n"));
}

#[test]
fn every_minor_reads_what_is_rendered_for_each_network_and_platform() {
    for_each_minor(|programs| {
        for kubelet in distinct(programs.minor, "kubelet.json") {
            assert_eq!(programs.kubelet_reads(&kubelet), Ok(()), "1.{}", programs.minor);
        }
        for proxy in distinct(programs.minor, "kube-proxy.json") {
            assert_eq!(proxy.flags, [format!("--config={}", proxy.config_path)]);
            kube_proxy_understands(programs.scratch.path(), &programs.folder, proxy.config());
        }
    });
}

#[test]
fn every_minor_has_the_fields_and_locked_gates_that_the_data_says() {
    for_each_minor(|programs| {
        data::fields_are_known_and_typed(programs);
        data::no_field_is_missing(programs);
        data::gates_are_locked(programs);
    });
}

#[test]
fn every_minor_reads_the_overrides_that_winpool_takes_and_no_others() {
    let cases = cases();
    for_each_minor(|programs| {
        compare_verdicts(&cases.reading, programs.minor, |given, _| programs.kubelet_reads(given))
    });
}

/// Only a kubelet that has reached containerd parses thresholds, reservations and credential providers, or lists its gates.
#[test]
fn every_minor_starts_on_what_winpool_renders_and_takes() {
    let peers = required_path("WINPOOL_KUBELET");
    let cases = cases();
    for_each_minor(|programs: &Programs| {
        let sandbox = Sandbox::new(programs, &peers);
        for rendered in distinct(programs.minor, "kubelet.json") {
            let kubelet = sandbox.start(&rendered, true).unwrap();
            assert_eq!(config_warning(&kubelet.log()), None);
        }
        data::no_gate_is_missing(&sandbox, programs.minor);
        compare_verdicts(&cases.starting, programs.minor, |given, expected| sandbox.start(given, expected).map(drop));
    });
}
