//! Objects for tests.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::sync::Arc;
use winpool_api::machine::Build;
use winpool_api::pool::PoolSpec;
use winpool_api::{WindowsHost, WindowsMachine};
use winpool_model::facts::HostReport;
use winpool_model::record::{Record, Recorded, State};

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Applies a JSON merge patch, as the API server would.
pub fn merge_into<T: Serialize + DeserializeOwned>(object: &mut T, patch: &Value) {
    let mut value = json!(object);
    json_patch::merge(&mut value, patch);
    *object = parse(value);
}

pub fn pool(fields: Value) -> PoolSpec {
    let mut spec = PoolSpec::default();
    merge_into(&mut spec, &fields);
    spec
}

/// The revision "old" is 4.20, and any other is 4.21.
pub fn build(revision: &str) -> Build {
    let (version, kubernetes) = if revision == "old" { ("4.20", "v1.33.4") } else { ("4.21", "v1.34.3") };
    Build {
        revision: revision.into(),
        version: version.into(),
        kubernetes_version: kubernetes.into(),
        ..Default::default()
    }
}

/// A machine whose host, computer and Node all have its name.
pub fn machine(name: &str, running: Option<&str>) -> WindowsMachine {
    parse(json!({
        "metadata": {"name": name, "namespace": "clusters", "generation": 1},
        "spec": {
            "poolName": "win", "clusterName": "demo", "infraID": "demo-1", "platform": "BareMetal", "token": "nonce",
            "instanceID": name, "running": running.map(build),
            "node": {"name": name, "address": "192.0.2.7", "providerID": name, "computerName": name, "windowsVersion": "2022"},
        },
    }))
}

pub fn node_of(machine: &WindowsMachine, kubelet: &str) -> Node {
    let identity = machine.spec.node.as_ref().unwrap();
    parse(json!({
        "metadata": {"name": identity.name},
        "spec": {"providerID": identity.provider_id},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": kubelet},
        },
    }))
}

pub fn clean_host() -> HostReport {
    parse(json!({
        "computerName": "A", "build": 20348, "patch": 3000, "epoch": 0, "freeBytes": 50_u64 << 30, "conflicts": [],
        "addresses": ["127.0.0.1", "10.0.0.7", "192.0.2.7"], "defaultAddress": "192.0.2.7",
    }))
}

pub fn host_object() -> WindowsHost {
    parse(json!({"metadata": {"name": "a"}, "spec": {"address": "a", "credentialsSecret": {"name": "s"}}}))
}

/// An object whose record the API server has.
pub fn stored<S: State>(object: S::Subject, state: S) -> Recorded<S> {
    let mut record = Record::new(&object, Ok(state));
    record.metadata.resource_version = Some("1".into());
    Recorded::new(Arc::new(object), Some(Arc::new(record)))
}
