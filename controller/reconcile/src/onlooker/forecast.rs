//! What the controller would make of a pool.

use super::Onlooker;
use crate::pool::blueprint;
use crate::queue::reference;
use jiff::Timestamp;
use std::collections::BTreeSet;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_model::StatusMessage;
use winpool_plan::pool::forecast::{self, Forecast};
use winpool_plan::pool::{ClusterInputs, Member, PoolInput};
use winpool_plan::{autoscale, node, schedule};

pub struct Outlook {
    pub version: String,
    pub forecast: Forecast,
    pub footprint: Footprint,
}

/// Two pools with the same footprint differ only in what changes live.
#[derive(Clone, Default, PartialEq)]
pub struct Footprint {
    pub revision: String,
    /// Digest of what only a new VM can take.
    pub launch: Option<String>,
    /// The machines that no upgrade could make fit.
    pub unfit: BTreeSet<String>,
}

impl Onlooker {
    pub async fn outlook(&self, pool: &WindowsNodePool) -> Result<Outlook, StatusMessage> {
        let (context, machines, state) =
            (&self.context, self.machines_of(pool), winpool_model::format1::pool_state(pool)?);
        let (cluster, now) = (&pool.spec.cluster_name.0, Timestamp::now());
        let sight = self.sight(cluster).await;
        let (hosted, guest) = blueprint::own_cluster(pool, &state, &sight, &machines)?;
        let ground = blueprint::ground(context, pool, &state, &sight, &machines, false).await?;
        let resolved = blueprint::resolve(context, pool, &state, ground, &machines).await?;
        let (build, template) = (&resolved.blueprint.build, resolved.launch.as_ref().map(|launch| &launch.template));

        let own_node = |machine: &WindowsMachine| {
            let identity = machine.spec.node.as_ref()?;
            guest.cached_node(&identity.name).filter(|found| node::is(found, identity))
        };
        let known: Vec<_> = machines.iter().map(|machine| (machine, own_node(machine))).collect();
        let (spares, members): (Vec<_>, Vec<_>) = known
            .iter()
            .map(|(machine, node)| Member { machine, node: node.as_deref() })
            .partition(|member| member.machine.spec.is_spare);
        let mut sized = pool.clone();
        let staying = members.iter().filter(|member| !member.machine.is_deleting()).count();
        sized.spec.replicas = autoscale::size(pool, &state, staying);

        let settings = context.stores.settings.get(&reference(&self.key(cluster)));
        let windows = settings.and_then(|settings| settings.spec.maintenance_windows.clone()).unwrap_or_default();
        let mut pauses = [&pool.spec.paused_until, &hosted.spec.paused_until].into_iter().flatten();
        let view = PoolInput {
            pool: &sized,
            state: &state,
            members: &members,
            spares: &spares,
            cluster: &ClusterInputs { closed: schedule::closed(&windows, now), ..Default::default() },
            target: Ok((build, &resolved.blueprint.release)),
            template,
            tags: &[],
            advice: None,
            monitoring: None,
            are_nodes_known: true,
            is_paused: pauses.any(|pause| pause.holds_at(now)),
            is_ending: false,
            now,
        };
        let footprint = Footprint {
            revision: build.revision.clone(),
            launch: template.map(|template| template.settings.clone()),
            unfit: forecast::unfit(&view),
        };
        Ok(Outlook { version: build.version.clone(), forecast: forecast::of(&view), footprint })
    }
}
