//! A pool's review, in words.

use crate::inspect::findings::{Outcome, Verdict};
use winpool_api::launch::Launch;
use winpool_api::release::Release;
use winpool_inspect::{Network, Review};
use winpool_model::StatusMessage;
use winpool_model::facts::PodNetwork;

fn judge<T>(part: Option<&Result<T, StatusMessage>>, describe: impl FnOnce(&T) -> Outcome) -> Outcome {
    match part {
        Some(Ok(found)) => describe(found),
        Some(Err(fault)) => Verdict::Failed.noting(fault),
        None => Verdict::Skipped.saying("It depends on a check that failed."),
    }
}

pub fn outcomes(review: &Review, has_downloaded: bool) -> impl Iterator<Item = (&'static str, Outcome)> {
    let cluster =
        judge(Some(&review.cluster), |version| Verdict::Passed.saying(format!("It answers, and runs {version}.")));
    let advice = review.advice.iter().map(|note| ("cluster", Verdict::Warning.noting(note)));
    let node = judge(Some(&review.node), |_| Verdict::Passed.saying("Its settings, scripts and Secrets are in order."));
    let parts = [
        ("network", judge(review.network.as_ref(), network)),
        ("release", judge(review.release.as_ref(), |found| release(found, has_downloaded))),
        ("node", node),
    ];
    let has_launch = !matches!(review.platform, Some(Ok(None)));
    let platform = judge(review.platform.as_ref(), |launch| platform(launch.as_ref()));
    [("cluster", cluster)].into_iter().chain(advice).chain(parts).chain(has_launch.then_some(("platform", platform)))
}

fn network(network: &Network) -> Outcome {
    let name = match network.kind {
        _ if network.is_to_be_enabled => {
            return Verdict::Warning.saying(
                "winpool will turn on OVN's hybrid overlay. That restarts OVN on every Linux node, and cannot be undone.",
            );
        }
        PodNetwork::OvnHybridOverlay { vxlan_port } => {
            format!("OVN's hybrid overlay is on, with VXLAN port {vxlan_port}.")
        }
        PodNetwork::CalicoVxlan => "Calico with VXLAN is prepared for Windows.".into(),
        PodNetwork::CalicoBgp => "Calico with BGP is prepared for Windows.".into(),
        PodNetwork::Flannel { .. } => "Flannel is prepared for Windows.".into(),
        PodNetwork::Other => return Verdict::Skipped.saying("The type is Other, so your own DaemonSets provide it."),
    };
    Verdict::Passed.saying(name)
}

fn release(release: &Release, has_downloaded: bool) -> Outcome {
    let state = if has_downloaded {
        "were downloaded, and have their checksums"
    } else {
        "are listed; --thorough fetches them"
    };
    let Release { version, kubernetes_version, files, .. } = release;
    Verdict::Passed.saying(format!("{version} has kubelet {kubernetes_version}. Its {} files {state}.", files.len()))
}

fn platform(launch: Option<&Launch>) -> Outcome {
    let image = launch.map_or("", |launch| &launch.template.image);
    Verdict::Passed
        .saying(format!("It takes the credentials, and the image is {image}. Only a launch tries the quota."))
}
