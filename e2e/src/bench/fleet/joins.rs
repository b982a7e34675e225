//! How long a pool takes to join: by its size, and beside dead hosts and a dead hosted API.

use super::objects;
use super::setup::{Fleet, PoolHosts};
use crate::bench::Options;
use crate::bench::releases::OLD;
use crate::bench::table::{Figures, profile, rounded};
use crate::process;
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::time::{Duration, Instant};

const HEALTHY: &str = "healthy";
const FAILING: &str = "failing";

pub async fn measure(options: &Options, figures: &mut Figures) -> Result<()> {
    let (fleet, nodes) = (Fleet::start(options, "joins", 2).await?, usize::from(options.nodes));
    fleet.add_cluster(HEALTHY, 0).await?;
    fleet.add_cluster(FAILING, 1).await?;
    fleet.create_shared_objects().await?;

    // The large pool is in the cluster whose API server is frozen later.
    let large_pool = if options.wants("pool_vs_one") {
        let (_, alone) = join(&fleet, "alone", HEALTHY, 1, options.host_time()).await?;
        let before = fleet.controller()?.mib("VmHWM")?;
        let (large_pool, together) = join(&fleet, "large", FAILING, nodes / 10, options.host_time()).await?;
        figures.record("pool_vs_one", together / alone);
        let each = (fleet.controller()?.mib("VmHWM")? - before) / large_pool.hosts.len() as f64;
        let details = json!({
            "one_seconds": rounded(alone), "hosts": large_pool.hosts.len(), "all_seconds": rounded(together),
            "peak_mib_for_each_joining": rounded(each), "profile": fleet.profile()?,
        });
        profile("a pool", details);
        large_pool
    } else {
        join(&fleet, "large", FAILING, nodes / 10, Duration::ZERO).await?.0
    };
    if options.wants("starved_ratio") {
        join_beside_failures(&fleet, &large_pool, nodes, options.host_time() / 2, figures).await?;
    }
    Ok(())
}

/// Returns the hosts, and the seconds from registering them and their pool until the pool reports them all in service.
async fn join(fleet: &Fleet, name: &str, cluster: &str, size: usize, steps: Duration) -> Result<(PoolHosts, f64)> {
    let began = Instant::now();
    let pool_hosts = fleet.add_hosts(name, size, steps).await?;
    fleet.create([objects::pool(name, cluster, size)]).await?;
    fleet.await_running(std::slice::from_ref(&pool_hosts), OLD.version).await?;
    Ok((pool_hosts, began.elapsed().as_secs_f64()))
}

async fn join_beside_failures(
    fleet: &Fleet,
    large_pool: &PoolHosts,
    nodes: usize,
    steps: Duration,
    figures: &mut Figures,
) -> Result<()> {
    let (size, dead) = (nodes.div_ceil(100), nodes / 5);
    let (_, baseline) = join(fleet, "baseline", HEALTHY, size, steps).await?;

    // The API server is frozen and not killed, since a request that hangs ties up more than one that is refused.
    let part = format!("{}-api", fleet.hosted.get(1).context("no second hosted API")?.0.name);
    let pid = process::live_pid(fleet.lab(), &part).and_then(Pid::from_raw).context("the hosted API has exited")?;
    kill_process(pid, Signal::STOP)?;
    fleet.upgrade(large_pool).await?;
    let hosts = (0..dead).map(|_| fleet.hosts.start_dead()).collect::<Result<_>>()?;
    let dead_hosts = PoolHosts { name: "dead-hosts".into(), hosts };
    fleet.register(&dead_hosts).await?;
    fleet.create([objects::pool(&dead_hosts.name, HEALTHY, dead)]).await?;

    let (_, degraded) = join(fleet, "degraded", HEALTHY, size, steps).await?;
    let dialled = dead_hosts.hosts.iter().filter(|host| host.was_dialled()).count();
    ensure!(dialled > 0, "the controller never tried a dead host");
    figures.record("starved_ratio", degraded / baseline);
    let details = json!({
        "hosts": size, "baseline_seconds": rounded(baseline), "degraded_seconds": rounded(degraded),
        "dead_hosts": dead, "of_them_dialled": dialled, "nodes_of_the_dead_api": large_pool.hosts.len(),
        "peak_mib": rounded(fleet.controller()?.mib("VmHWM")?),
    });
    profile("beside failures", details);
    Ok(())
}
