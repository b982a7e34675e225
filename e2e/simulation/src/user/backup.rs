//! Backing up, losing all of winpool's objects, and restoring them in any order.

use crate::agenda::Event;
use crate::api::{Kind, Object};
use crate::oracle;
use crate::tally::Seen;
use crate::time::SECOND;
use crate::world::World;
use serde_json::json;

const KINDS: [Kind; 8] = [
    Kind::Pool,
    Kind::PoolRecord,
    Kind::Machine,
    Kind::Host,
    Kind::HostRecord,
    Kind::Cluster,
    Kind::ClusterRecord,
    Kind::Secret,
];

/// The other Secrets come back with the HostedCluster.
fn winpools_objects(world: &World) -> Vec<(Kind, Object)> {
    let all = KINDS.into_iter().flat_map(|kind| world.store.all(kind).map(move |object| (kind, object.clone())));
    all.filter(|(kind, object)| *kind != Kind::Secret || object.name().ends_with("-winpool-ssh")).collect()
}

/// A backup from before a pool's key was generated could never reach that pool's VMs, so none is taken then.
pub fn take(world: &mut World) {
    let has_key = |pool: &str| world.store.get(Kind::Secret, &format!("{pool}-winpool-ssh")).is_some();
    if world.pools().iter().all(|pool| !pool.has_vms() || has_key(pool.name())) && !oracle::has_broken_record(world) {
        world.user.backup = winpools_objects(world);
    }
}

/// The old controller is stopped first, as the documentation says. The new one may run during the restore.
pub fn begin_restore(world: &mut World) -> Option<Seen> {
    if world.user.backup.is_empty() || world.is_cluster_deleted {
        return None;
    }
    let mut backup = std::mem::take(&mut world.user.backup);
    // A host that has been taken away for good is left out.
    backup.retain(|(kind, object)| {
        !matches!(kind, Kind::Host | Kind::HostRecord) || world.computers.contains_key(object.name())
    });
    world.random.shuffle(&mut backup);
    oracle::on_loss(world, &backup);
    (world.user.restoring, world.user.has_restored) = (backup, true);
    let pause = world.pick(&[0, 0, 60]) * SECOND;
    world.crash_controller(pause);
    world.processes.standby = None;
    for (kind, object) in winpools_objects(world) {
        world.store.remove(kind, object.name());
    }
    let delay = world.pick(&[1, 1, 45]) * SECOND;
    world.after(delay, Event::Restore);
    Some(Seen::Restored)
}

/// All comes back within the 30 seconds that a restored pool waits.
pub fn restore_next(world: &mut World) {
    let (kind, object) = world.user.restoring.pop().unwrap();
    let mut manifest = object.to_value();
    manifest["metadata"]["resourceVersion"] = json!(null);
    if world.store.create(kind, manifest).is_err() {
        oracle::on_not_restored(world, kind, &object);
    }
    if world.user.is_restoring() {
        let delay = world.pick(&[0, 30, 300, 1400]);
        world.after(delay, Event::Restore);
    }
}
