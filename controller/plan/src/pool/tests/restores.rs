use super::*;

fn restored(spec: Value, revisions: &[&str]) -> World {
    let mut world = World::of(spec, revisions);
    merge_into(&mut world.pool, &json!({"metadata": {"uid": "new", "generation": 1, "creationTimestamp": at(0)}}));
    (world.state.uid, world.now) = (Some("old".into()), 30);
    world
}

fn hear_hosts(world: &mut World) {
    let settled = json!({"type": "Settled", "status": "True", "reason": "AsExpected", "message": "", "lastTransitionTime": at(0)});
    world
        .machines
        .iter_mut()
        .for_each(|(machine, _)| merge_into(machine, &json!({"status": {"conditions": [settled]}})));
}

#[test]
fn strays_are_taken_back_under_their_own_names_after_a_wait_and_beyond_the_replicas() {
    for uid in [Some("old".to_string()), None] {
        let mut world = restored(json!({"replicas": 1}), &[]);
        let unadopted = |name: &str| UnadoptedNode {
            node: name.into(),
            is_ready: true,
            name: name.into(),
            nonce: "t".into(),
            instance_id: None,
        };
        world.cluster.unadopted =
            vec![unadopted("a"), unadopted("b"), UnadoptedNode { is_ready: false, ..unadopted("dead") }];
        (world.state.uid, world.now) = (uid, 29);
        assert!(world.plan().is_empty() && world.state.restored.is_some());
        world.now = 30;
        world.plan();
        let create = |name: &str| Intent::Create {
            name: name.into(),
            nonce: "t".into(),
            failure_domain: None,
            spare: false,
            host: None,
        };
        assert_eq!(world.state.intents, [create("a"), create("b")]);
    }
}

#[test]
fn an_old_spec_takes_no_node_away_until_it_is_confirmed() {
    let replacing = json!({"replicas": 1, "management": {"upgradeType": "Replace"}});
    for (spec, revisions, intent) in [
        (json!({"replicas": 1}), &["new", "new"][..], "delete m0"),
        (json!({"replicas": 1}), &["old"], "upgrade m0"),
        (replacing, &["old"], "create"),
    ] {
        for confirmation in [json!({"generation": 2}), json!({"annotations": {keys::RETRY: "1"}})] {
            let mut world = restored(spec.clone(), revisions);
            hear_hosts(&mut world);
            assert!(world.plan().is_empty() && world.plan().is_empty());
            assert_eq!(world.ready().reason, Reason::Restored);
            merge_into(&mut world.pool, &json!({"metadata": confirmation}));
            assert_eq!(world.plan(), [intent]);
        }
    }
}

#[test]
fn a_pool_that_agrees_with_its_hosts_goes_on_by_itself_and_fills_up_meanwhile() {
    let mut world = restored(json!({"replicas": 2}), &["new"]);
    assert_eq!(world.plan(), ["create"]);
    assert!(world.state.restored.is_some());
    hear_hosts(&mut world);
    world.plan();
    assert_eq!((world.state.uid.as_deref(), &world.state.restored), (Some("new"), &None));
}
