//! The benchmark. docs/performance.md has its method.

mod fleet;
mod releases;
mod single;
mod table;
mod temporary_lab;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, value_parser};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use table::{Figures, ROWS};
use tokio::runtime::Runtime;

const NODES: u16 = 1000;
const HOST_SECONDS: u16 = 60;

#[derive(Args)]
pub struct Options {
    /// Print one JSON object in place of the table.
    #[arg(long)]
    json: bool,
    /// How often to measure each row. The median counts.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=15))]
    runs: u8,
    /// Measure only this row. Repeat it, or separate with commas.
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = PossibleValuesParser::new(ROWS.map(|row| row.key)))]
    only: Vec<String>,
    /// The fleet's size, for a trial. The other sizes follow it.
    #[arg(long, default_value_t = NODES, value_parser = value_parser!(u16).range(10..=5000))]
    nodes: u16,
    /// How long a host's own steps take in pool_vs_one, for a trial. Those of the other rows follow it.
    #[arg(long, default_value_t = HOST_SECONDS, value_parser = value_parser!(u16).range(..=120))]
    host_seconds: u16,
    /// Leave the labs' folders, with their logs, in this folder.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

impl Options {
    fn wants(&self, key: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == key)
    }

    fn wants_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.wants(key))
    }

    fn host_time(&self) -> Duration {
        Duration::from_secs(self.host_seconds.into())
    }

    fn is_trial(&self) -> bool {
        (self.nodes, self.host_seconds) != (NODES, HOST_SECONDS)
    }
}

type Experiment = fn(&Runtime, &Options, &mut Figures) -> Result<()>;

/// The experiments, each with the rows that it measures.
const EXPERIMENTS: [(&[&str], Experiment); 4] = [
    (&["join_speedup", "powershell_starts", "transfer_vs_sftp", "drained_bytes"], single::measure),
    (&["rss_idle_mib"], |runtime, options, figures| runtime.block_on(fleet::idle::measure(options, figures))),
    (&["pool_vs_one", "starved_ratio"], |runtime, options, figures| {
        runtime.block_on(fleet::joins::measure(options, figures))
    }),
    (&["rss_fleet_mib", "cpu_growth", "idle_writes"], fleet::growth::measure),
];

/// A missed target is a result. Only an experiment that did not reach its end is an error.
pub fn run(options: &Options) -> Result<()> {
    // Each light host listens on a socket of its own.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;

    let (mut figures, mut failures) = (Figures::default(), 0);
    for run in 1..=options.runs {
        for (keys, experiment) in EXPERIMENTS.into_iter().filter(|(keys, _)| options.wants_any(keys)) {
            eprintln!("Run {run} of {}: {}", options.runs, keys.join(", "));
            let began = Instant::now();
            // Each experiment has a runtime of its own, so that its light hosts end with it.
            if let Err(error) = experiment(&Runtime::new()?, options, &mut figures) {
                eprintln!("  It failed: {error:#}");
                failures += 1;
            }
            eprintln!("  It took {:.0?}.", began.elapsed());
        }
    }

    let rows: Vec<_> = ROWS.iter().filter(|row| options.wants(row.key)).collect();
    if options.is_trial() {
        eprintln!("The targets are for other sizes than this trial's.");
    }
    println!(
        "{}",
        if options.json { figures.json(&rows).to_string() } else { figures.table(&rows, options.is_trial()) }
    );
    ensure!(failures == 0, "{failures} of the experiments failed. --keep keeps their logs");
    Ok(())
}

fn is_true(conditions: &[Condition], kind: &str) -> bool {
    winpool_model::condition::find(conditions, kind).is_some_and(|found| found.status == "True")
}
