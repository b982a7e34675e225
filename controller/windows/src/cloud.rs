//! What a node needs because of the cloud that it is on.

use crate::state::{File, Service, command_line};
use crate::{kubelet, layout};
use serde_json::json;
use winpool_api::machine::NodeIdentity;
use winpool_api::platform::PlatformKind;
use winpool_model::release::{AZURE_NODE_MANAGER, ECR_PROVIDER};

const NODE_MANAGER: &str = "cloud-node-manager";
const CREDENTIAL_PROVIDERS: &str = r"C:\winpool\config\credential-providers.json";
/// Metadata, the two activation servers, and time. EC2Launch ties them to the adapter that the vSwitch takes over.
const AWS_ROUTES: [&str; 4] = ["169.254.169.254/32", "169.254.169.250/32", "169.254.169.251/32", "169.254.169.123/32"];
const ECR_IMAGES: [&str; 3] =
    ["*.dkr.ecr.*.amazonaws.com", "*.dkr.ecr.*.amazonaws.com.cn", "*.dkr.ecr-fips.*.amazonaws.com"];

#[derive(Default)]
pub struct Additions {
    pub kubelet_flags: Vec<String>,
    pub kubelet_files: Vec<File>,
    pub routes: Vec<&'static str>,
    /// It comes right after the kubelet, since nothing else can be scheduled to the Node before it has run.
    pub service: Option<Service>,
}

pub fn additions(platform: PlatformKind, release: &str, node: &NodeIdentity) -> Additions {
    let external = Additions { kubelet_flags: vec!["--cloud-provider=external".into()], ..Default::default() };
    match platform {
        PlatformKind::BareMetal | PlatformKind::Metal3 => Additions::default(),
        PlatformKind::Gcp | PlatformKind::KubeVirt => external,
        PlatformKind::Azure => Additions { service: Some(node_manager(release, node)), ..external },
        PlatformKind::Aws => {
            let flags = [
                format!("--image-credential-provider-bin-dir={release}"),
                format!("--image-credential-provider-config={CREDENTIAL_PROVIDERS}"),
            ];
            Additions {
                kubelet_flags: external.kubelet_flags.into_iter().chain(flags).collect(),
                kubelet_files: vec![credential_providers()],
                routes: AWS_ROUTES.into(),
                service: None,
            }
        }
    }
}

fn credential_providers() -> File {
    let ecr = json!({
        "name": ECR_PROVIDER,
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "defaultCacheDuration": "12h",
        "matchImages": ECR_IMAGES,
    });
    let config =
        json!({"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [ecr]});
    File::text(CREDENTIAL_PROVIDERS, format!("{config:#}"))
}

/// HyperShift's cloud controller manager for Azure leaves it to each node to initialise itself.
fn node_manager(release: &str, node: &NodeIdentity) -> Service {
    let mut words = layout::logged(release, NODE_MANAGER, AZURE_NODE_MANAGER);
    words.extend([
        format!("--node-name={}", node.name),
        format!("--kubeconfig={}", layout::CLOUD_KUBECONFIG),
        "--wait-routes=false".into(),
        "--windows-service".into(),
    ]);
    Service {
        name: NODE_MANAGER,
        command: command_line(words),
        depends_on: vec![kubelet::NAME],
        log: layout::log(NODE_MANAGER),
        ..Default::default()
    }
}
