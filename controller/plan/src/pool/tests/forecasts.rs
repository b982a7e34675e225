use super::*;
use crate::pool::forecast::{self, Fate};

fn fates(world: &World) -> Vec<Fate> {
    world.with(forecast::of).fates.into_values().collect()
}

#[test]
fn a_forecast_follows_the_upgrade_type() {
    for (management, outdated) in [
        (json!({}), Fate::Upgraded),
        (json!({"upgradeType": "Replace"}), Fate::Replaced),
        (json!({"upgradeType": "Replace", "replace": {"strategy": "OnDelete"}}), Fate::ReplacedOnceDeleted),
    ] {
        let world = World::of(json!({"replicas": 3, "management": management}), &["old", "new"]);
        assert_eq!((fates(&world), world.with(forecast::of).new_nodes), (vec![outdated, Fate::Stays], 1));
    }
}

#[test]
fn a_forecast_removes_the_machines_that_the_pool_then_deletes() {
    let mut world = World::of(json!({"replicas": 2}), &["new"; 3]);
    world.set_node_ready(1, false);
    assert_eq!(fates(&world), [Fate::Stays, Fate::Removed, Fate::Stays]);
    assert_eq!(world.plan(), ["delete m1"]);
    assert_eq!(fates(&World::of(json!({}), &["new"; 250])), [Fate::Removed; 250]);
}

#[test]
fn another_machine_type_replaces_vms_unless_the_pool_is_in_place() {
    let mut world = World::of_vms(1, &["a"]);
    merge_into(&mut world.pool.spec, &json!({"platform": {"gcp": {"machineType": "large"}}}));
    assert_eq!(fates(&world), [Fate::Replaced]);
    merge_into(&mut world.pool.spec, &json!({"management": {"upgradeType": "InPlace"}}));
    assert_eq!((fates(&world), world.ready().reason), (vec![Fate::Refused], Reason::ReplacementNeeded));
}

#[test]
fn a_forecast_takes_the_spares_that_the_pool_then_takes() {
    let mut world = World::of(json!({"replicas": 2, "warmPool": {"size": 1}}), &["new"; 4]);
    for (machine, _) in &mut world.machines[1..] {
        (machine.spec.is_spare, machine.spec.running) = (true, None);
    }
    assert_eq!(fates(&world), [Fate::Stays, Fate::Promoted, Fate::Stays, Fate::Removed]);
    assert_eq!(world.plan(), ["promote m1"]);
    world.pool.spec.replicas = Some(6);
    let forecast = world.with(forecast::of);
    assert_eq!((forecast.new_nodes, forecast.new_spares), (2, 1));
}

#[test]
fn a_closed_window_holds_only_what_disrupts_and_a_pause_holds_all() {
    let hold = |spec, revision| {
        let mut world = World::of(spec, &[revision]);
        world.cluster.closed = Some(Reason::OutsideWindow.message(""));
        world.with(forecast::of).hold.map(|note| note.reason)
    };
    assert_eq!(hold(json!({"replicas": 1}), "old"), Some(Reason::OutsideWindow));
    assert_eq!(hold(json!({"replicas": 2}), "new"), None);
    assert_eq!(hold(json!({"replicas": 2, "pausedUntil": "true"}), "new"), Some(Reason::Paused));
}
