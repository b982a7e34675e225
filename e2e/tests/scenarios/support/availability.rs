//! How many Nodes were in service over time, from a watch whose template is [`node_summary`](super::node_summary).

use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

/// A Node's name, and whether it is Ready and not cordoned. A cordoned Node's line has a fourth word.
fn parse(line: &str) -> (&str, bool) {
    let words: Vec<_> = line.split_whitespace().collect();
    (words[0], matches!(words[..], [_, "True", _]))
}

/// The fewest Nodes that were in service, once the watch had listed the first `wanted`.
pub fn fewest_serving(history: &[(Timestamp, String)], wanted: usize) -> Option<usize> {
    let mut serving = BTreeSet::new();
    let mut counts = Vec::new();
    for (_, line) in history {
        let (name, is_serving) = parse(line);
        if is_serving {
            serving.insert(name);
        } else {
            serving.remove(name);
        }
        counts.push(serving.len());
    }
    counts.into_iter().skip(wanted - 1).min()
}

#[derive(Default)]
pub struct Outages<'a> {
    /// The most Nodes that were out of service at the same time.
    pub most_at_once: usize,
    /// When each Node first went out of service.
    pub began: BTreeMap<&'a str, Timestamp>,
}

pub fn outages(history: &[(Timestamp, String)]) -> Outages<'_> {
    let mut outages = Outages::default();
    let mut out_of_service = BTreeSet::new();
    for (at, line) in history.iter().filter(|(_, line)| !line.trim().is_empty()) {
        let (name, is_serving) = parse(line);
        if is_serving {
            out_of_service.remove(name);
        } else {
            out_of_service.insert(name);
            outages.began.entry(name).or_insert(*at);
        }
        outages.most_at_once = outages.most_at_once.max(out_of_service.len());
    }
    outages
}
