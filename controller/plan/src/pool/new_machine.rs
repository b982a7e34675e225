//! The object that an intent to create a machine becomes.

use kube::ResourceExt;
use winpool_api::keys::{FINALIZER, POOL_LABEL};
use winpool_api::launch::Launch;
use winpool_api::machine::MachineSpec;
use winpool_api::{WindowsMachine, WindowsNodePool};

/// A machine has no owner reference: a restore changes UIDs, and the garbage collector would then delete every node.
pub fn new_machine(
    pool: &WindowsNodePool,
    infra_id: &str,
    name: &str,
    nonce: &str,
    is_spare: bool,
    launch: Option<&Launch>,
    failure_domain: Option<&str>,
) -> WindowsMachine {
    let spec = MachineSpec {
        pool_name: pool.name_any(),
        cluster_name: pool.spec.cluster_name.0.clone(),
        infra_id: infra_id.into(),
        platform: pool.spec.platform.kind,
        nonce: nonce.into(),
        launch: launch
            .map(|launch| Launch { failure_domain: failure_domain.unwrap_or_default().into(), ..launch.clone() }),
        is_spare,
        rebooted_for: pool.wanted_reboot().cloned(),
        ..Default::default()
    };
    let mut machine = WindowsMachine::new(name, spec);
    machine.metadata.namespace = pool.namespace();
    machine.labels_mut().insert(POOL_LABEL.into(), pool.name_any());
    machine.finalizers_mut().push(FINALIZER.into());
    machine
}
