//! Limits on a host's report. Parts of it are stored in objects, which the API server would refuse past its own.

use winpool_model::facts::HostReport;
use winpool_model::{Reason, StatusMessage};

const MAX_NAME_BYTES: usize = 512;
const MAX_LIST: usize = 4096;
/// The schemas' highest, with room for the next serial.
const MAX_COUNT: u32 = 999_999_999;

fn excess(report: &HostReport) -> Option<&'static str> {
    let install = report.install.clone().unwrap_or_default();
    let (build, scan) = (install.committed.unwrap_or_default(), install.updates);
    let names = [&report.computer_name, &install.owner, &build.revision, &build.version, &build.kubernetes_version];
    let lists = [&report.conflicts, &report.keys, &install.binaries, &install.unpulled].map(Vec::len);
    if names.into_iter().chain(&install.staged).chain(&install.trial).any(|name| name.len() > MAX_NAME_BYTES) {
        Some("a name of over 512 bytes")
    } else if lists.into_iter().chain([report.addresses.len()]).any(|length| length > MAX_LIST) {
        Some("a list of over 4096 entries")
    } else if install.serial.max(scan.map_or(0, |scan| scan.pending)) > MAX_COUNT || build.exporter_port == Some(0) {
        Some("a number that is out of range")
    } else {
        None
    }
}

pub fn bounded(mut report: HostReport) -> Result<HostReport, StatusMessage> {
    if let Some(excess) = excess(&report) {
        return Err(Reason::HostCommandFailed.message(format!("The host's reply has {excess}. Examine the host.")));
    }
    if let Some(failure) = report.install.as_mut().and_then(|install| install.failure.as_mut()) {
        failure.message = Reason::JoinFailed.message(&*failure.message).message;
    }
    Ok(report)
}
