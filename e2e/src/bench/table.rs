//! The rows, their targets, and what has been measured of them.

use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::fmt::{self, Display};

pub struct Row {
    pub key: &'static str,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub const ROWS: [Row; 10] = [
    Row { key: "join_speedup", target: Target::AtLeast(3.0) },
    Row { key: "powershell_starts", target: Target::AtMost(6.0) },
    Row { key: "transfer_vs_sftp", target: Target::AtMost(1.2) },
    Row { key: "pool_vs_one", target: Target::AtMost(1.5) },
    Row { key: "drained_bytes", target: Target::AtMost(0.0) },
    Row { key: "rss_idle_mib", target: Target::AtMost(40.0) },
    Row { key: "rss_fleet_mib", target: Target::AtMost(128.0) },
    Row { key: "cpu_growth", target: Target::AtMost(12.0) },
    Row { key: "idle_writes", target: Target::AtMost(0.0) },
    Row { key: "starved_ratio", target: Target::AtMost(1.2) },
];

impl Target {
    fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtLeast(least) => value >= least,
            Self::AtMost(most) => value <= most,
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::AtLeast(least) => format!("at least {least}"),
            Self::AtMost(most) => format!("at most {most}"),
        })
    }
}

pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

/// Prints the details behind a figure to stderr, to explain a missed target.
pub fn profile(what: &str, details: Value) {
    eprintln!("  {what}: {details}");
}

/// Each row's values, from least to most.
#[derive(Default)]
pub struct Figures(HashMap<&'static str, Vec<f64>>);

impl Figures {
    /// Also prints the value at once, since the run may yet be cut short.
    pub fn record(&mut self, key: &'static str, value: f64) {
        eprintln!("  {key} = {}", rounded(value));
        let values = self.0.entry(key).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    fn values(&self, key: &str) -> &[f64] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn median(&self, key: &str) -> Option<f64> {
        let values = self.values(key);
        Some(rounded(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2])))
    }

    pub fn json(&self, rows: &[&Row]) -> Value {
        rows.iter().map(|row| (row.key.into(), json!(self.median(row.key)))).collect::<Map<_, _>>().into()
    }

    pub fn table(&self, rows: &[&Row], is_trial: bool) -> String {
        let line = |[key, median, least, most, runs, target, result]: [&dyn Display; 7]| {
            format!("{key:<18} {median:>8} {least:>8} {most:>8} {runs:>4}  {target:<12} {result}")
        };
        let shown = |value: Option<&f64>| value.map_or("-".into(), |value| rounded(*value).to_string());
        let lines = rows.iter().map(|Row { key, target }| {
            let (values, median) = (self.values(key), self.median(key));
            let result = match median {
                None => "failed",
                Some(_) if is_trial => "trial",
                Some(median) if target.is_met_by(median) => "met",
                Some(_) => "missed",
            };
            let [median, least, most] = [median.as_ref(), values.first(), values.last()].map(shown);
            line([key, &median, &least, &most, &values.len(), target, &result])
        });
        let head = line([&"KEY", &"MEDIAN", &"LEAST", &"MOST", &"RUNS", &"TARGET", &"RESULT"]);
        [head].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_median_at_full_size_meets_a_target() {
        let mut figures = Figures::default();
        [9.0, 1.0, 2.5].into_iter().for_each(|value| figures.record("join_speedup", value));
        [7.0, 5.0].into_iter().for_each(|value| figures.record("powershell_starts", value));
        let rows: Vec<_> = ROWS.iter().take(3).collect();
        assert_eq!(
            figures.json(&rows),
            json!({"join_speedup": 2.5, "powershell_starts": 6.0, "transfer_vs_sftp": null})
        );
        for (is_trial, expected) in [(false, ["missed", "met", "failed"]), (true, ["trial", "trial", "failed"])] {
            let table = figures.table(&rows, is_trial);
            assert_eq!(table.lines().skip(1).filter_map(|line| line.rsplit(' ').next()).collect::<Vec<_>>(), expected);
        }
    }
}
