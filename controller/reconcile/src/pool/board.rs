//! Where a cluster's pools tell each other what they take of its budget, and which pods they have room for. They decide
//! one at a time, so that no two take the same turn or grow for the same pod.

use crate::clusters::Guest;
use crate::context::Context;
use crate::objects::Key;
use crate::queue::reference;
use kube::ResourceExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use winpool_api::WindowsNodePool;
use winpool_api::state::PoolState;
use winpool_plan::autoscale::{self, AutoscaleInputs, Offer};
use winpool_plan::pool::{self as plan, ClusterInputs, PoolInput, Usage};
use winpool_plan::schedule;

/// A write that has not shown by then has failed.
const WATCH_LAG: Duration = Duration::from_secs(10);

pub struct Notice {
    usage: Usage,
    offer: Option<Offer>,
    /// The pool's resourceVersion whose ledger is being replaced.
    superseded: Option<(Option<String>, Instant)>,
}

/// Deciding from such a copy would take back a turn that has been granted.
pub fn is_superseded(context: &Context, pool: &WindowsNodePool) -> bool {
    let notices = context.notices.lock();
    let superseded = notices.get(&Key::of(pool)).and_then(|notice| notice.superseded.as_ref());
    superseded.is_some_and(|(version, at)| *version == pool.resource_version() && at.elapsed() < WATCH_LAG)
}

/// Returns the ledger to store, and what it was decided in view of.
pub fn decide(
    context: &Context,
    view: &PoolInput,
    guest: Option<&Guest>,
    demand: Option<AutoscaleInputs>,
) -> (PoolState, ClusterInputs) {
    let (key, cluster) = (Key::of(view.pool), Key::beside(view.pool, &view.pool.spec.cluster_name.0));
    let settings = context.stores.settings.get(&reference(&cluster));
    let settings = settings.as_ref().map(|found| &found.spec);
    let mut others = context.pools_of(&cluster);
    others.retain(|other| other.name_any() != key.name);

    let mut notices = context.notices.lock();
    let notice = |other: &Arc<WindowsNodePool>| notices.get(&Key::of(&**other));
    // One that has not told yet may be using all of it.
    let less = |remaining_budget: Usage, other| {
        notice(other).map_or(Usage::default(), |told| remaining_budget.less(told.usage))
    };
    let scaling = others.iter().filter(|other| other.spec.auto_scaling.is_some());
    let offers: Option<Vec<_>> = scaling.map(|other| notice(other)?.offer.clone()).collect();
    let can_share_out = offers.is_some() || demand.as_ref().is_some_and(|demand| demand.pending.is_empty());
    let mut around = ClusterInputs {
        closed: schedule::closed(
            settings.and_then(|given| given.maintenance_windows.as_deref()).unwrap_or_default(),
            view.now,
        ),
        pause_end: view.cluster.pause_end,
        remaining_budget: settings
            .and_then(|given| given.max_unavailable)
            .map(|most| others.iter().fold(Usage::all_of(most.into()), less)),
        cluster_health: guest.map(Guest::health).unwrap_or_default(),
        connected: guest.map_or(view.now, |guest| guest.connected),
        demand: None,
        unadopted: view.cluster.unadopted.clone(),
        held_back: view.cluster.held_back.clone(),
    };
    let mut demand = demand.map(|demand| AutoscaleInputs { offers: offers.unwrap_or_default(), ..demand });
    around.demand = demand.take_if(|_| can_share_out);
    let state = plan::next(&PoolInput { cluster: &around, ..*view }, fastrand::u64(..));

    around.demand = around.demand.or(demand);
    let view = PoolInput { cluster: &around, ..*view };
    let told = Notice {
        usage: plan::usage(&view, &state.intents),
        offer: state.autoscaled.as_ref().and_then(|state| autoscale::offer(&view, state)),
        superseded: (state != *view.state).then(|| (view.pool.resource_version(), Instant::now())),
    };
    // Without a cluster's budget, what one pool uses is nothing to the others.
    let gist = |notice: &Notice| (around.remaining_budget.map(|_| notice.usage), notice.offer.is_some());
    if Some(gist(&told)) != notices.insert(key, told).as_ref().map(gist) {
        others.iter().for_each(|other| context.queues.pools.wake(&Key::of(&**other)));
    }
    (state, around)
}
