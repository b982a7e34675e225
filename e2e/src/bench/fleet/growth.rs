//! Creating and upgrading a fleet, beside one of a tenth its size, and then leaving it at rest.

use super::objects;
use super::setup::Fleet;
use crate::bench::Options;
use crate::bench::releases::{NEW, OLD};
use crate::bench::table::{Figures, profile, rounded};
use crate::cluster::lean::MAX_HOSTED;
use anyhow::{Result, ensure};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::time::sleep;

const POOL_SIZE: usize = 20;
/// Periodic checks of a host begin this long after its last call, and they are most of the work at rest.
const UNTIL_PERIODIC_CHECKS: Duration = Duration::from_secs(180);
/// A trial waits only for a pool's last writes, which may follow the next refresh of its cluster.
const SETTLING: Duration = Duration::from_secs(20);
const MINUTE: Duration = Duration::from_secs(60);

pub fn measure(runtime: &Runtime, options: &Options, figures: &mut Figures) -> Result<()> {
    let nodes = usize::from(options.nodes);
    // Both fleets have as many clusters, so that work which grows with the square of a cluster's size shows.
    let clusters = (nodes / 10).div_ceil(POOL_SIZE).min(MAX_HOSTED);
    let tenth =
        async { create_and_upgrade(&Fleet::start(options, "tenth", clusters).await?, options, nodes / 10).await };
    // The small fleet has a runtime of its own, so that its hosts end with it.
    let small = options.wants("cpu_growth").then(|| Runtime::new()?.block_on(tenth)).transpose()?;

    let fleet = runtime.block_on(Fleet::start(options, "fleet", clusters))?;
    let large = runtime.block_on(create_and_upgrade(&fleet, options, nodes))?;
    figures.record("rss_fleet_mib", large.peak_mib);
    if let Some(small) = small {
        figures.record("cpu_growth", large.cpu_seconds / small.cpu_seconds);
        let each = |difference: f64| rounded(difference / (nodes - nodes / 10) as f64);
        let details = json!({
            "peak_mib_each": each(large.peak_mib - small.peak_mib),
            "cpu_seconds_each": each(large.cpu_seconds - small.cpu_seconds),
        });
        profile("further nodes", details);
    }
    if options.wants("idle_writes") {
        runtime.block_on(measure_at_rest(&fleet, options, figures))?;
    }
    Ok(())
}

struct Cost {
    peak_mib: f64,
    cpu_seconds: f64,
}

/// All pools are created at once, and then all upgraded at once.
async fn create_and_upgrade(fleet: &Fleet, options: &Options, nodes: usize) -> Result<Cost> {
    let cluster = |number: usize| format!("cluster-{}", number % fleet.hosted.len());
    for number in 0..fleet.hosted.len() {
        fleet.add_cluster(&cluster(number), number).await?;
    }
    fleet.create_shared_objects().await?;
    let (requests, cpu, began) = (fleet.requests().await?, fleet.controller()?.cpu_seconds()?, Instant::now());

    let mut pools_hosts = vec![];
    for (number, first) in (0..nodes).step_by(POOL_SIZE).enumerate() {
        let size = POOL_SIZE.min(nodes - first);
        pools_hosts.push(fleet.add_hosts(&format!("pool-{number}"), size, options.host_time() / 10).await?);
    }
    let pools = pools_hosts.iter().enumerate();
    fleet
        .create(
            pools.map(|(number, pool_hosts)| objects::pool(&pool_hosts.name, &cluster(number), pool_hosts.hosts.len())),
        )
        .await?;
    fleet.await_running(&pools_hosts, OLD.version).await?;
    let created = began.elapsed();
    eprintln!("  {nodes} nodes have joined after {created:.0?}");
    for pool_hosts in &pools_hosts {
        fleet.upgrade(pool_hosts).await?;
    }
    fleet.await_running(&pools_hosts, NEW.version).await?;

    let (controller, upgraded) = (fleet.controller()?, began.elapsed() - created);
    let cost = Cost { peak_mib: controller.mib("VmHWM")?, cpu_seconds: controller.cpu_seconds()? - cpu };
    let requests = fleet.requests().await?.since(&requests);
    let details = json!({
        "pools": pools_hosts.len(), "clusters": fleet.hosted.len(),
        "create_seconds": created.as_secs(), "upgrade_seconds": upgraded.as_secs(),
        "peak_mib": rounded(cost.peak_mib), "heap_mib": rounded(controller.mib("RssAnon")?),
        "cpu_seconds": rounded(cost.cpu_seconds), "calls_to_hosts": fleet.hosts.calls(),
        "requests": requests.total(), "writes": requests.writes(), "by_kind": requests.0, "profile": fleet.profile()?,
    });
    profile(&format!("{nodes} nodes"), details);
    Ok(cost)
}

async fn measure_at_rest(fleet: &Fleet, options: &Options, figures: &mut Figures) -> Result<()> {
    sleep(if options.is_trial() { SETTLING } else { UNTIL_PERIODIC_CHECKS }).await;
    let (requests, cpu, calls) = (fleet.requests().await?, fleet.controller()?.cpu_seconds()?, fleet.hosts.calls());
    sleep(MINUTE).await;
    let (controller, requests) = (fleet.controller()?, fleet.requests().await?.since(&requests));
    let calls = fleet.hosts.calls() - calls;
    ensure!(calls > 0 || options.is_trial(), "No host was checked on, so this minute is not like others at rest");
    figures.record("idle_writes", requests.writes() as f64);
    let details = json!({
        "mib": rounded(controller.mib("VmRSS")?),
        "millicores": rounded((controller.cpu_seconds()? - cpu) * 1000.0 / MINUTE.as_secs_f64()),
        "calls_to_hosts": calls, "requests": requests.total(), "by_kind": requests.0,
    });
    profile("a minute at rest", details);
    Ok(())
}
