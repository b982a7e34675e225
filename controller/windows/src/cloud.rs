//! What a node needs because of the cloud that it is on.

use crate::layout;
use crate::state::{File, Service, command_line};
use serde_json::json;
use winpool_api::machine::NodeIdentity;
use winpool_api::platform::PlatformKind;
use winpool_model::platform::{ImageCredentialProvider, PlatformDescriptor};

const NODE_MANAGER: &str = "cloud-node-manager";
const CREDENTIAL_PROVIDERS: &str = r"C:\winpool\config\credential-providers.json";

pub struct Additions {
    pub kubelet_flags: Vec<String>,
    pub kubelet_files: Vec<File>,
    pub routes: Vec<&'static str>,
    /// It comes right after the kubelet, since nothing else can be scheduled to the Node before it has run.
    pub service: Option<Service>,
}

pub fn additions(platform: PlatformKind, release: &str, node: &NodeIdentity) -> Additions {
    let platform = PlatformDescriptor::of(platform);
    let mut additions = Additions {
        kubelet_flags: platform.kubelet_flags.iter().map(ToString::to_string).collect(),
        kubelet_files: vec![],
        routes: platform.routes.into(),
        service: platform.node_manager.map(|program| node_manager(release, program, node)),
    };
    if let Some(provider) = &platform.image_credential_provider {
        additions.kubelet_flags.extend([
            format!("--image-credential-provider-bin-dir={release}"),
            format!("--image-credential-provider-config={CREDENTIAL_PROVIDERS}"),
        ]);
        additions.kubelet_files.push(credential_providers(provider));
    }
    additions
}

fn credential_providers(provider: &ImageCredentialProvider) -> File {
    let plugin = json!({
        "name": provider.program,
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "defaultCacheDuration": "12h",
        "matchImages": provider.match_images,
    });
    let config =
        json!({"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [plugin]});
    File::text(CREDENTIAL_PROVIDERS, format!("{config:#}"))
}

/// HyperShift's cloud controller manager for Azure leaves it to each node to initialise itself.
fn node_manager(release: &str, program: &str, node: &NodeIdentity) -> Service {
    let mut words = layout::logged(release, NODE_MANAGER, program);
    words.extend([
        format!("--node-name={}", node.name),
        format!("--kubeconfig={}", layout::CLOUD_KUBECONFIG),
        "--wait-routes=false".into(),
        "--windows-service".into(),
    ]);
    Service {
        name: NODE_MANAGER,
        command: command_line(words),
        depends_on: vec![layout::KUBELET_SERVICE],
        log: layout::log(NODE_MANAGER),
        ..Default::default()
    }
}
