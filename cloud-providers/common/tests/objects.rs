//! KubeVirt and Metal3 against an API server whose answers must not be taken at face value.
#![cfg(test)]

use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use std::convert::Infallible;
use winpool_api::WindowsMachine;
use winpool_api::launch::{Launch, MACHINE_TAG, Site};
use winpool_cloud::objects::TENANT_LABEL;
use winpool_kubevirt::KubeVirt;
use winpool_metal3::Metal3;
use winpool_provider::{Provider, ProviderReader};

/// `answer` gives the status and the body for a path below `/apis`. The core group has no objects.
fn api_server(answer: impl Fn(&str) -> (u16, String) + Send + 'static) -> Client {
    let serve = move |request: http::Request<Body>| {
        let path = request.uri().path();
        let (status, body) = if path.starts_with("/apis/") { answer(path) } else { no_such_object(path) };
        let response = http::Response::builder().status(status).body(Body::from(body.into_bytes())).unwrap();
        std::future::ready(Ok::<_, Infallible>(response))
    };
    Client::new(tower::service_fn(serve), "default")
}

fn not_found(details: Value) -> (u16, String) {
    (
        404,
        json!({"kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound", "details": details})
            .to_string(),
    )
}

fn no_such_object(path: &str) -> (u16, String) {
    not_found(json!({"name": path.rsplit('/').next()}))
}

fn site() -> Site {
    Site { namespace: "infra".into(), ..Default::default() }
}

fn machine() -> WindowsMachine {
    let spec = json!({"poolName": "win", "clusterName": "demo", "infraID": "i", "platform": "KubeVirt", "token": "t"});
    let mut machine: WindowsMachine =
        serde_json::from_value(json!({"metadata": {"name": "win-a", "namespace": "ours"}, "spec": spec})).unwrap();
    machine.spec.launch = Some(Launch { site: site(), create_requested: true, ..Default::default() });
    machine
}

fn providers(client: Client) -> [Box<dyn Provider>; 2] {
    [Box::new(KubeVirt::new(client.clone())), Box::new(Metal3::new(client))]
}

#[tokio::test]
async fn a_kind_that_is_not_served_makes_no_machine_look_gone_or_deleted() {
    for answer in [(404, "404 page not found".to_string()), not_found(json!({}))] {
        for provider in providers(api_server(move |_| answer.clone())) {
            assert!(provider.get(&machine(), "win-a").await.is_err());
            assert!(provider.delete(&machine(), None).await.is_err());
            assert!(provider.list("ours", &site()).await.is_err());
        }
    }
}

#[tokio::test]
async fn a_404_that_names_the_object_means_that_it_is_gone() {
    let answer = |path: &str| {
        if path.ends_with("/win-a") { no_such_object(path) } else { (200, r#"{"metadata": {}, "items": []}"#.into()) }
    };
    for provider in providers(api_server(answer)) {
        assert_eq!(provider.get(&machine(), "win-a").await.unwrap(), None);
        provider.delete(&machine(), None).await.unwrap();
    }
}

#[tokio::test]
async fn a_vm_belongs_only_to_the_namespace_in_its_tenant_label() {
    let mark = machine().mark();
    for (labels, is_own) in [
        (json!({MACHINE_TAG: mark, TENANT_LABEL: "ours"}), true),
        (json!({MACHINE_TAG: mark, TENANT_LABEL: "theirs"}), false),
        (json!({MACHINE_TAG: mark}), false),
    ] {
        let vm = json!({"metadata": {"name": "win-a", "labels": labels}}).to_string();
        let provider = KubeVirt::new(api_server(move |_| (200, vm.clone())));
        assert_eq!(provider.get(&machine(), "win-a").await.unwrap().is_some(), is_own, "{labels}");
    }
}
