//! Measuring from outside: processes through /proc, and requests through the API servers' own counters.

use crate::lab::Lab;
use crate::process;
use anyhow::{Context, Result, ensure};
use kube::Client;
use std::collections::BTreeMap;
use std::fs;

/// USER_HZ, which is the same on x86-64 and Arm.
const TICKS_PER_SECOND: f64 = 100.0;
const READS: [&str; 3] = ["GET", "LIST", "WATCH"];

pub struct Process(i32);

impl Process {
    pub fn of(lab: &Lab, part: &str) -> Result<Self> {
        process::live_pid(lab, part).map(Self).with_context(|| format!("the {part} has exited"))
    }

    pub fn own() -> Self {
        Self(rustix::process::getpid().as_raw_pid())
    }

    /// `field` is one of those in /proc/PID/status, such as VmRSS.
    pub fn mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
        Ok(kib.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? / 1024.0)
    }

    /// The CPU time of all the process's threads, in user and kernel mode.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        let ticks = stat.rsplit_once(") ").context("no name")?.1.split(' ').skip(11).take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }
}

/// Counts of API requests by verb and resource, from any client. Leases, and paths that are no resource, are left out.
#[derive(Default)]
pub struct Requests(pub BTreeMap<String, u64>);

impl Requests {
    pub async fn count(servers: impl IntoIterator<Item = &Client>) -> Result<Self> {
        let mut requests = Self::default();
        for server in servers {
            let text = server.request_text(axum::http::Request::get("/metrics").body(vec![])?).await?;
            ensure!(requests.add(&text), "an API server has no apiserver_request_total");
        }
        Ok(requests)
    }

    fn add(&mut self, metrics: &str) -> bool {
        let series = |line: &str| {
            let (labels, count) = line.strip_prefix("apiserver_request_total{")?.split_once("} ")?;
            let label = |name| labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_suffix('"'));
            let resource = label("resource=\"").filter(|resource| !["", "leases"].contains(resource))?;
            let what = format!("{} {resource}/{}", label("verb=\"")?, label("subresource=\"")?);
            Some((what.trim_end_matches('/').to_string(), count.parse::<f64>().ok()? as u64))
        };
        metrics.lines().filter_map(series).map(|(what, count)| *self.0.entry(what).or_default() += count).count() > 0
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.0.retain(|what, count| {
            *count = count.saturating_sub(earlier.0.get(what).copied().unwrap_or_default());
            *count > 0
        });
        self
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The number of writes, including those that were refused.
    pub fn writes(&self) -> u64 {
        let is_read = |what: &str| what.split(' ').next().is_some_and(|verb| READS.contains(&verb));
        self.0.iter().filter(|(what, _)| !is_read(what)).map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(series: &[(&str, &str, &str, &str)]) -> Requests {
        let line = |(resource, part, verb, count): &(&str, &str, &str, &str)| {
            format!(
                "apiserver_request_total{{code=\"200\",resource=\"{resource}\",subresource=\"{part}\",verb=\"{verb}\"}} {count}\n"
            )
        };
        let mut requests = Requests::default();
        assert!(requests.add(&series.iter().map(line).collect::<String>()));
        requests
    }

    #[test]
    fn every_new_write_counts_but_those_of_leases() {
        let earlier = requests(&[("nodes", "status", "PATCH", "1e+06"), ("nodes", "", "GET", "1")]);
        let later = requests(&[
            ("nodes", "status", "PATCH", "1.000002e+06"),
            ("nodes", "", "GET", "5"),
            ("services", "", "APPLY", "1"),
            ("leases", "", "PUT", "9"),
        ]);
        let between = later.since(&earlier);
        assert_eq!((between.writes(), between.total()), (3, 7));
    }
}
