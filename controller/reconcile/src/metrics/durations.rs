//! Histograms of joins, upgrades, drains and rollouts.

use super::add;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, HistogramVec, Registry};
use std::collections::HashMap;
use winpool_api::pool::PoolStatus;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_plan::timings::{self, Finished, JOIN_STEPS, Stopwatch};
use winpool_runtime::Key;

const MACHINE_SECONDS: [f64; 11] = [1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0];
const POOL_SECONDS: [f64; 9] = [60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 14_400.0, 28_800.0, 86_400.0];

pub struct Durations {
    join_steps: HistogramVec,
    joins: HistogramVec,
    upgrades: HistogramVec,
    drains: HistogramVec,
    rollouts: HistogramVec,
    stopwatches: Mutex<HashMap<Key, Stopwatch>>,
    rollouts_began: Mutex<HashMap<Key, Timestamp>>,
}

impl Durations {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let histogram = |what: &str, help: &str, buckets: &[f64], labels: &[&str]| {
            let options = HistogramOpts::new(format!("winpool_{what}_duration_seconds"), help).buckets(buckets.into());
            add(registry, HistogramVec::new(options, &[&["platform"], labels].concat()))
        };
        Ok(Self {
            join_steps: histogram("join_step", "Time that a step of a join took.", &MACHINE_SECONDS, &["step"])?,
            joins: histogram("join", "Time from a new machine to its joined node.", &MACHINE_SECONDS, &[])?,
            upgrades: histogram(
                "upgrade",
                "Time that a node's upgrade in place took.",
                &MACHINE_SECONDS,
                &["outcome"],
            )?,
            drains: histogram("drain", "Time that a node's drain took.", &MACHINE_SECONDS, &[])?,
            rollouts: histogram("rollout", "Time until all of a pool's nodes were up to date.", &POOL_SECONDS, &[])?,
            stopwatches: Mutex::default(),
            rollouts_began: Mutex::default(),
        })
    }

    fn of(&self, platform: &str, what: Finished) -> Histogram {
        match what {
            Finished::JoinStep(step) => self.join_steps.with_label_values(&[platform, step]),
            Finished::Join => self.joins.with_label_values(&[platform]),
            Finished::Upgrade { has_succeeded } => {
                self.upgrades.with_label_values(&[platform, if has_succeeded { "succeeded" } else { "abandoned" }])
            }
            Finished::Drain => self.drains.with_label_values(&[platform]),
        }
    }

    pub(super) fn begin(&self, platform: &str) {
        let upgrades = [true, false].map(|has_succeeded| Finished::Upgrade { has_succeeded });
        for what in [&JOIN_STEPS.map(Finished::JoinStep)[..], &upgrades, &[Finished::Join, Finished::Drain]].concat() {
            self.of(platform, what);
        }
        self.rollouts.with_label_values(&[platform]);
    }

    pub fn follow(&self, machine: &WindowsMachine, now: Timestamp) {
        let mut stopwatches = self.stopwatches.lock();
        let stopwatch = stopwatches.entry(Key::of(machine)).or_insert_with(|| Stopwatch::new(machine));
        for (what, time) in stopwatch.look(machine, now) {
            self.of(&machine.spec.platform.to_string(), what).observe(time.as_secs_f64().max(0.0));
        }
    }

    pub fn follow_pool(&self, pool: &WindowsNodePool, status: &PoolStatus, now: Timestamp) {
        let mut under_way = self.rollouts_began.lock();
        let (began, took) = timings::rollout(under_way.remove(&Key::of(pool)), status, now);
        under_way.extend(began.map(|began| (Key::of(pool), began)));
        if let Some(time) = took {
            self.rollouts
                .with_label_values(&[pool.spec.platform.kind.to_string()])
                .observe(time.as_secs_f64().max(0.0));
        }
    }

    pub fn forget_machine(&self, key: &Key) {
        self.stopwatches.lock().remove(key);
    }

    pub fn forget_pool(&self, key: &Key) {
        self.rollouts_began.lock().remove(key);
    }
}
