//! Runs the shipped controllers against a simulated world. A run is a storm of edits and faults, then a calm in which
//! every pool must reach its spec and stay there. The `oracle` judges each step, and the seed decides all else.
//! See docs/testing.md.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a simulation that is wrong must stop")]

mod agenda;
mod api;
mod bugs;
mod controller;
mod edges;
mod faults;
mod oracle;
mod phases;
mod run;
mod scenario;
mod tally;
#[cfg(test)]
mod tests;
mod time;
mod user;
mod world;

use bugs::Bug;
use clap::Parser;
use fastrand::Rng;
use scenario::{Action, Edit, Scenario};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tally::Tally;

/// Runs winpool's controllers against a simulated world, one seed after another, on one core.
#[derive(Parser)]
#[command(name = "hack/simulate")]
struct Options {
    /// For how long to begin new runs.
    #[arg(long, default_value_t = 1)]
    minutes: u32,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u32,
    /// Stop after this many seeds.
    #[arg(long)]
    seeds: Option<usize>,
    /// Run only the seeds whose storm has this edit.
    #[arg(long, value_name = "EDIT")]
    with: Option<Edit>,
    /// Print the trace of this one seed.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["minutes", "from", "seeds", "with"])]
    replay: Option<u64>,
    /// Plant this bug, in a scenario that suits it.
    #[arg(long)]
    bug: Option<Bug>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let has_passed = match options.replay {
        Some(seed) => {
            let world = run::run(seed, options.bug, true, true);
            print!("{}", world.trace.unwrap_or_default());
            world.oracle.breach.is_none()
        }
        None => search(&options),
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// True if no seed breaks a promise.
fn search(options: &Options) -> bool {
    let (start, limit) = (Instant::now(), Duration::from_secs(u64::from(options.minutes) * 60));
    let (mut tally, mut runs, mut findings) = (Tally::default(), 0, 0);
    let (first, mut last) = (u64::from(options.from), u64::from(options.from));
    let has = |seed: u64, edit| Scenario::random(&mut Rng::with_seed(seed)).storm.contains(&Action::User(edit));
    let seeds = (first..)
        .filter(|seed| options.with.is_none_or(|edit| has(*seed, edit)))
        .take(options.seeds.unwrap_or(usize::MAX));
    for seed in seeds.take_while(|_| start.elapsed() < limit) {
        let world = run::run(seed, options.bug, true, false);
        tally.add(&world.tally);
        (runs, last) = (runs + 1, seed);
        if let Some(breach) = world.oracle.breach {
            let planted = options.bug.filter(|bug| bug.promise() == breach.promise).map_or("", |_| ", as planted");
            println!("Seed {seed} breaks {:?}{planted}: {}.", breach.promise, breach.how);
            findings += 1;
        }
    }
    println!("{tally}{runs} seeds from {first} to {last}, with {findings} findings. Replay one with --replay SEED.");
    findings == 0
}
