//! Holds winpool's fields and feature gates to those of a real kubelet.

use super::programs::Programs;
use super::rendering::with_overrides;
use super::sandbox::Sandbox;
use crate::support::until;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use winpool_plan::settings::kubelet::fields::{CONFIGURATION, Kind, OWN_FIELDS};
use winpool_plan::settings::kubelet::gates;

/// A value of the right type, with each field of every minor.
fn sample(kind: Kind) -> Value {
    match kind {
        Kind::Bool => true.into(),
        Kind::Integer(_, most) => most.into(),
        Kind::Fraction => 0.5.into(),
        Kind::Text | Kind::OneOf(_) | Kind::Parsed(_) => "text".into(),
        Kind::Duration(_) => "1s".into(),
        Kind::ParsedOrInteger(_) => 1.into(),
        Kind::List(item) => json!([sample(*item)]),
        Kind::Struct(fields) | Kind::Map(fields) => {
            fields.iter().map(|field| (field.name, sample(field.kind))).collect()
        }
        Kind::Headers => json!({"Name": ["text"]}),
        Kind::Gates => json!({"NodeLogQuery": true}),
        Kind::Unsupported => Value::Null,
    }
}

/// The paths of the structs' fields that this minor has, and of the topmost that it lacks.
#[derive(Default)]
struct Paths {
    known: BTreeSet<String>,
    later: BTreeSet<String>,
    /// The paths in `known` whose inner fields the data does not describe.
    leaves: BTreeSet<String>,
}

impl Paths {
    fn of(minor: u32) -> Self {
        let mut paths = Self::default();
        paths.add("", CONFIGURATION, minor);
        paths
    }

    fn add(&mut self, path: &str, kind: Kind, minor: u32) {
        match kind {
            Kind::List(item) => self.add(path, *item, minor),
            Kind::Struct(fields) => {
                for field in fields {
                    let path = below(path, field.name);
                    if field.since > minor {
                        self.later.insert(path);
                    } else {
                        self.add(&path, field.kind, minor);
                        self.known.insert(path);
                    }
                }
            }
            _ => drop(self.leaves.insert(path.into())),
        }
    }
}

fn below(path: &str, name: &str) -> String {
    format!("{path}.{name}").trim_start_matches('.').into()
}

/// The kubelet names every unknown field, and fails to load a file in which one has the wrong type.
pub fn fields_are_known_and_typed(programs: &Programs) {
    let mut everything = sample(CONFIGURATION);
    everything["singleProcessOOMKill"] = true.into();
    everything["userNamespaces"] = json!({});
    let said = programs.kubelet_says(&with_overrides(programs.minor, &everything));
    // The sample's logging is the first thing that it finds wrong once it has loaded the file.
    assert!(said.contains("initialize logging"), "{said}");
    let unknown = said.split(r#"unknown field \""#).skip(1).map(|rest| rest.split('\\').next().unwrap().to_string());
    assert_eq!(unknown.collect::<BTreeSet<_>>(), Paths::of(programs.minor).later, "1.{}", programs.minor);
}

/// At verbosity 5 the kubelet prints its whole configuration, with its defaults, under the fields' names in Go.
pub fn no_field_is_missing(programs: &Programs) {
    // It leaves out what is below these unless they are set.
    let mut overrides = json!({
        "logging": {"verbosity": 5, "vmodule": [{"filePattern": "a", "verbosity": 1}]},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
        "shutdownGracePeriodByPodPriority": [{"priority": 1, "shutdownGracePeriodSeconds": 1}],
        "tracing": {"endpoint": format!("unix://{}/absent", programs.scratch.path().display()), "samplingRatePerMillion": 0},
    });
    let defaults = CONFIGURATION.fields().iter().filter_map(|field| Some((field.name, field.default?)));
    for (name, _) in defaults.clone() {
        overrides[name] = Value::Null;
    }
    let said = programs.kubelet_says(&with_overrides(programs.minor, &overrides));
    let (_, dump) = said.split_once(r#""KubeletConfiguration" configuration=<"#).expect(&said);
    let dump = dump.split("\n >").next().unwrap().replace("ResolverConfig", "resolvConf");
    let dump: Value = serde_json::from_str(&dump.to_lowercase()).unwrap();

    for (name, default) in defaults {
        assert_eq!(dump[name.to_lowercase()].to_string(), default.to_lowercase(), "{name} in 1.{}", programs.minor);
    }
    let paths = Paths::of(programs.minor);
    let lower = |paths: BTreeSet<String>| -> BTreeSet<_> {
        paths.into_iter().chain(OWN_FIELDS.map(String::from)).map(|path| path.to_lowercase()).collect()
    };
    let mut real = BTreeSet::new();
    add_paths(&mut real, "", &dump, &lower(paths.leaves));
    assert!(real.len() > 120, "{real:?}");
    assert_eq!(&real - &lower(paths.known), BTreeSet::new(), "1.{}", programs.minor);
}

fn add_paths(paths: &mut BTreeSet<String>, path: &str, value: &Value, leaves: &BTreeSet<String>) {
    match value {
        _ if leaves.contains(path) => {}
        Value::Array(items) => items.iter().for_each(|item| add_paths(paths, path, item, leaves)),
        Value::Object(fields) => {
            for (name, value) in fields {
                paths.insert(below(path, name));
                add_paths(paths, &below(path, name), value, leaves);
            }
        }
        _ => {}
    }
}

/// Every gate is turned from its default, and those that the kubelet then calls locked are put back until none is left.
/// Older kubelets name only one at a time.
pub fn gates_are_locked(programs: &Programs) {
    let all = || gates::of_minor(programs.minor);
    let mut turned: BTreeMap<_, _> = all().map(|(name, gate)| (name, !gate.is_on)).collect();
    let mut locked = BTreeSet::new();
    loop {
        let said = programs.kubelet_says(&with_overrides(programs.minor, &json!({"featureGates": turned})));
        assert!(!said.contains("unrecognized feature gate"), "1.{}: {said}", programs.minor);
        let named: Vec<_> =
            turned.keys().copied().filter(|name| said.contains(&format!("cannot set feature gate {name} "))).collect();
        if named.is_empty() {
            break;
        }
        turned.retain(|name, _| !named.contains(name));
        locked.extend(named);
    }
    assert_eq!(
        locked,
        all().filter(|(_, gate)| gate.is_locked).map(|(name, _)| name).collect(),
        "1.{}",
        programs.minor
    );
}

/// A running kubelet has a metric for each gate, with its stage and value.
pub fn no_gate_is_missing(sandbox: &Sandbox, minor: u32) {
    const PORT: u16 = 10255;
    let overrides = json!({"readOnlyPort": PORT, "featureGates": null, "enableSystemLogQuery": false});
    let kubelet = sandbox.start(&with_overrides(minor, &overrides), true).unwrap();
    let mut metrics = Err(String::new());
    until(true, || {
        metrics = sandbox.fetch(&kubelet, PORT, "/metrics");
        metrics.is_ok()
    });
    let metrics = metrics.unwrap();
    let real: BTreeSet<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("kubernetes_feature_enabled")).map(String::from).collect();
    let as_metric = |(name, gate): (&str, &gates::Gate)| {
        let stage = if gate.stage == "ga" { String::new() } else { gate.stage.to_uppercase() };
        format!(r#"{{name="{name}",stage="{stage}"}} {}"#, u8::from(gate.is_on))
    };
    let ours: BTreeSet<_> = gates::of_minor(minor).map(as_metric).collect();
    assert!(real == ours, "1.{minor} has {:#?}, and gates.txt {:#?}", &real - &ours, &ours - &real);
}
