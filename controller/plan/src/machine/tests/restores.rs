use super::*;
use winpool_api::machine::PowerState;

/// Its host has committed to what the pool wants.
fn ahead() -> World {
    let mut world = World::serving();
    world.install().committed = Some(build("new"));
    world
}

#[test]
fn however_old_its_record_it_comes_to_rest_without_a_drain_or_a_switch() {
    let stages: [fn(&mut MachineSpec); 6] = [
        |_| (),
        |spec| spec.change = Some(Change::to(&build("new"))),
        |spec| spec.running = None,
        |spec| (spec.running, spec.change) = (None, Some(Change::to(&build("new")))),
        |spec| (spec.running, spec.node) = (None, None),
        |spec| (spec.running, spec.is_spare, spec.power_state) = (None, true, Some(PowerState::Stopped)),
    ];
    for (index, stage) in stages.into_iter().enumerate() {
        let mut world = ahead();
        world.report.as_mut().unwrap().free_bytes = 0;
        stage(&mut world.machine.spec);
        assert_eq!(world.run(), Step::Rest.with_message(Reason::AsExpected.message("")), "{index}");
        let spec = &world.machine.spec;
        assert_eq!((&spec.running, &spec.node), (&Some(build("new")), &machine("a", None).spec.node), "{index}");
        assert!(!spec.is_spare && !world.is_cordoned(), "{index}");
    }
}

#[test]
fn an_adopting_machine_waits_for_its_own_host_and_keeps_it_when_that_is_silent() {
    let unadopted = UnadoptedNode {
        node: machine("a", None).spec.node.unwrap(),
        is_ready: true,
        name: "a".into(),
        nonce: "nonce".into(),
        instance_id: None,
    };
    let mut world = World { unadopted: Some(unadopted.clone()), ..World::claimed() };
    world.machine.spec.instance_id = None;
    assert_eq!(world.run().message.reason, Reason::HostLost);
    world.unadopted = Some(UnadoptedNode { instance_id: Some("a".into()), ..unadopted });
    assert_eq!(world.run().step, Step::Provision);
    world.machine.spec.instance_id = Some("a".into());
    (world.report, world.error, world.now) = (None, Some(Reason::HostUnreachable.message("")), 600);
    assert_eq!(world.run().step, Step::Call(Verb::Inspect));
}

#[test]
fn one_that_has_left_since_goes_only_once_both_its_node_and_its_install_are_known_to_be_gone() {
    let mut world = World::serving();
    world.install().owner = "clusters/next/nonce".into();
    assert_eq!(world.run().step, Step::Wait);
    (world.node, world.outage) = (None, Some(Reason::HostedApiUnreachable.message("")));
    assert_eq!(world.run().step, Step::Wait);
    world.outage = None;
    assert_eq!(world.run().step, Step::Retire);
}

#[test]
fn a_deleted_machine_whose_record_is_older_than_its_join_drains_its_node() {
    let mut world = World::serving().deleted();
    let node = world.machine.spec.node.take().unwrap();
    world.machine.spec.running = None;
    world.outage = Some(Reason::HostedApiUnreachable.message(""));
    assert_eq!(world.run().step, Step::Wait);
    let instance_id = Some("a".into());
    world.unadopted =
        Some(UnadoptedNode { node, is_ready: true, name: "a".into(), nonce: "nonce".into(), instance_id });
    world.outage = None;
    world.pods = vec![samples::parse(json!({"metadata": {"name": "web", "namespace": "app", "uid": "1"}}))];
    let web = PodRef { namespace: "app".into(), name: "web".into(), uid: Some("1".into()) };
    assert_eq!(world.run().step, Step::Evict(vec![web]));
    assert!(world.is_cordoned());
}

#[test]
fn a_host_that_the_machine_no_longer_holds_is_left_to_be_cleaned() {
    let mut world = World { instance: None, node: None, ..World::serving().deleted() };
    assert!(matches!(world.run().step, Step::Release(Some(_))));
}
