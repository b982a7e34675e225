//! Creating and upgrading a fleet, beside one of a tenth its size, and then leaving it at rest.

use super::objects;
use super::site::Site;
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
/// No host is checked on sooner after its last call, and those checks are most of the work at rest.
const UNTIL_CHECK_UPS: Duration = Duration::from_secs(180);
/// A trial waits only for a pool's last writes, which may wait for its next look at its cluster.
const SETTLING: Duration = Duration::from_secs(20);
const MINUTE: Duration = Duration::from_secs(60);

pub fn measure(runtime: &Runtime, options: &Options, figures: &mut Figures) -> Result<()> {
    let nodes = usize::from(options.nodes);
    // Both have as many clusters, so that work which grows with the square of a cluster's size shows.
    let clusters = (nodes / 10).div_ceil(POOL_SIZE).min(MAX_HOSTED);
    let tenth = async { raise(&Site::start(options, "tenth", clusters).await?, options, nodes / 10).await };
    // On a runtime of its own, so that its hosts end with it.
    let small = options.wants("cpu_growth").then(|| Runtime::new()?.block_on(tenth)).transpose()?;

    let site = runtime.block_on(Site::start(options, "fleet", clusters))?;
    let large = runtime.block_on(raise(&site, options, nodes))?;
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
        runtime.block_on(rest(&site, options, figures))?;
    }
    Ok(())
}

struct Cost {
    peak_mib: f64,
    cpu_seconds: f64,
}

/// All pools are created at once, and then all upgraded at once.
async fn raise(site: &Site, options: &Options, nodes: usize) -> Result<Cost> {
    let cluster = |number: usize| format!("cluster-{}", number % site.hosted.len());
    for number in 0..site.hosted.len() {
        site.add_cluster(&cluster(number), number).await?;
    }
    site.stock().await?;
    let (requests, cpu, began) = (site.requests().await?, site.controller()?.cpu_seconds()?, Instant::now());

    let mut racks = vec![];
    for (number, first) in (0..nodes).step_by(POOL_SIZE).enumerate() {
        let size = POOL_SIZE.min(nodes - first);
        racks.push(site.add_rack(&format!("pool-{number}"), size, options.host_time() / 10).await?);
    }
    let pools = racks.iter().enumerate();
    site.create(pools.map(|(number, rack)| objects::pool(&rack.name, &cluster(number), rack.hosts.len()))).await?;
    site.await_running(&racks, OLD.version).await?;
    let created = began.elapsed();
    eprintln!("  {nodes} nodes have joined after {created:.0?}");
    for rack in &racks {
        site.upgrade(rack).await?;
    }
    site.await_running(&racks, NEW.version).await?;

    let (controller, upgraded) = (site.controller()?, began.elapsed() - created);
    let cost = Cost { peak_mib: controller.mib("VmHWM")?, cpu_seconds: controller.cpu_seconds()? - cpu };
    let requests = site.requests().await?.since(&requests);
    let details = json!({
        "pools": racks.len(), "clusters": site.hosted.len(),
        "create_seconds": created.as_secs(), "upgrade_seconds": upgraded.as_secs(),
        "peak_mib": rounded(cost.peak_mib), "heap_mib": rounded(controller.mib("RssAnon")?),
        "cpu_seconds": rounded(cost.cpu_seconds), "calls_to_hosts": site.hosts.calls(),
        "requests": requests.total(), "writes": requests.writes(), "by_kind": requests.0, "profile": site.profile()?,
    });
    profile(&format!("{nodes} nodes"), details);
    Ok(cost)
}

async fn rest(site: &Site, options: &Options, figures: &mut Figures) -> Result<()> {
    sleep(if options.is_trial() { SETTLING } else { UNTIL_CHECK_UPS }).await;
    let (requests, cpu, calls) = (site.requests().await?, site.controller()?.cpu_seconds()?, site.hosts.calls());
    sleep(MINUTE).await;
    let (controller, requests) = (site.controller()?, site.requests().await?.since(&requests));
    let calls = site.hosts.calls() - calls;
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
