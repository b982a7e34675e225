//! Has a cluster's pools decide one at a time, each from the others' last reports.

use super::published::SharedCluster;
use crate::services::{Services, enqueue_all};
use kube::ResourceExt;
use winpool_plan::cluster::coordinator::{self, Coordinated, PoolReport, Sibling};
use winpool_plan::pool::PoolInput;
use winpool_runtime::Key;

impl SharedCluster {
    /// `is_stopped` is for a pool whose record cannot be used, which only reports what it has of the budget.
    pub fn coordinate(&self, services: &Services, input: &PoolInput, is_stopped: bool) -> Coordinated {
        let (name, cluster) = (input.pool.name_any(), Key::beside(input.pool, &input.pool.spec.cluster_name.0));
        let max_unavailable =
            services.cache().cluster_objects.get(&cluster).and_then(|settings| settings.spec.max_unavailable);
        let mut others = services.cache().pools_of(&cluster);
        others.retain(|other| other.name_any() != name);

        let mut reports = self.reports.lock();
        let decided = if is_stopped {
            Coordinated {
                state: input.state.clone(),
                cluster: input.cluster.clone(),
                report: PoolReport::of_stopped(input),
            }
        } else {
            let sibling = |other: &winpool_api::WindowsNodePool| Sibling {
                is_autoscaled: other.spec.auto_scaling.is_some(),
                report: reports.get(&other.name_any()),
            };
            let siblings: Vec<_> = others.iter().map(|other| sibling(other)).collect();
            coordinator::decide(input, max_unavailable, &siblings, services.observer.random.u64())
        };
        if decided.report.is_news(reports.get(&name), max_unavailable.is_some()) {
            enqueue_all(&services.queues.pools, &others);
        }
        reports.insert(name, decided.report.clone());
        decided
    }

    /// Drops the reports of the pools that have gone.
    pub(super) fn retain_reports(&self, services: &Services, cluster: &Key) {
        self.reports.lock().retain(|name, _| services.cache().pools.get(&cluster.sibling(name)).is_some());
    }
}
