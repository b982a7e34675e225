//! The controller without pools, and what a cluster adds to that.

use super::objects;
use super::setup::Fleet;
use crate::bench::table::{Figures, profile, rounded};
use crate::bench::{Options, is_true};
use anyhow::Result;
use kube::api::ListParams;
use serde_json::json;
use std::time::Duration;
use tokio::time::sleep;
use winpool_api::WindowsNodePool;

/// Long enough for the controller to take its Lease and renew it.
const SETTLING: Duration = Duration::from_secs(8);
/// Longer than every period at which a cluster is read.
const WINDOW: Duration = Duration::from_secs(30);

pub async fn measure(options: &Options, figures: &mut Figures) -> Result<()> {
    let fleet = Fleet::start(options, "idle", 1).await?;
    sleep(SETTLING).await;
    let controller = fleet.controller()?;
    figures.record("rss_idle_mib", controller.mib("VmRSS")?);
    profile("without pools", json!({"heap_mib": rounded(controller.mib("RssAnon")?)}));

    // The first cluster is not counted, since it also pages in the code that all of them use.
    let more = usize::from(options.nodes).div_ceil(20);
    add_clusters(&fleet, 0..1).await?;
    let with_one = controller.mib("VmRSS")?;
    add_clusters(&fleet, 1..more + 1).await?;
    let (requests, cpu) = (fleet.requests().await?, controller.cpu_seconds()?);
    sleep(WINDOW).await;
    let each_second = |total: f64| rounded(total / (more + 1) as f64 / WINDOW.as_secs_f64());
    let details = json!({
        "clusters": more + 1,
        "mib_each": rounded((controller.mib("VmRSS")? - with_one) / more as f64),
        "millicores_each": each_second((controller.cpu_seconds()? - cpu) * 1000.0),
        "requests_per_second_each": each_second(fleet.requests().await?.since(&requests).total() as f64),
    });
    profile("clusters without nodes", details);
    Ok(())
}

/// Each cluster has a pool of no replicas. They share a hosted API, which has no Node for them to cache twice.
async fn add_clusters(fleet: &Fleet, numbers: std::ops::Range<usize>) -> Result<()> {
    for number in numbers.clone() {
        let name = format!("empty-{number}");
        fleet.add_cluster(&name, 0).await?;
        if number == 0 {
            fleet.create_shared_objects().await?;
        }
        fleet.create([objects::pool(&name, &name, 0)]).await?;
    }
    let is_ready = |pool: &&WindowsNodePool| is_true(pool.conditions(), "Ready");
    let ready = async || Ok(fleet.pools().list(&ListParams::default()).await?.iter().filter(is_ready).count());
    fleet.until("pools ready", numbers.end, Duration::from_secs(1), ready).await
}
