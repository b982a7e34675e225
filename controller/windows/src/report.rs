//! Limits on a host's report. Parts of it are stored in objects, which the API server would refuse past its own.

use winpool_model::facts::HostReport;
use winpool_model::{Reason, StatusMessage};

const MAX_NAME_BYTES: usize = 512;
const MAX_LIST: usize = 4096;
/// The highest number that the schemas take, with room for the next serial.
const MAX_COUNT: u32 = 999_999_999;

/// What in the report is past a limit, if anything is.
fn excess(report: &HostReport) -> Option<&'static str> {
    let install = report.install.clone().unwrap_or_default();
    let build = install.committed.unwrap_or_default();
    let names = [&report.computer_name, &install.owner, &build.revision, &build.version, &build.kubernetes_version];
    if names.into_iter().chain(&install.staged).chain(&install.trial).any(|name| name.len() > MAX_NAME_BYTES) {
        return Some("a name of over 512 bytes");
    }
    let lengths = [&report.conflicts, &report.keys, &install.binaries, &install.unpulled].map(Vec::len);
    if lengths.into_iter().chain([report.addresses.len()]).any(|length| length > MAX_LIST) {
        return Some("a list of over 4096 entries");
    }
    let pending_updates = install.updates.map_or(0, |scan| scan.pending);
    if install.serial > MAX_COUNT || pending_updates > MAX_COUNT || build.exporter_port == Some(0) {
        return Some("a number that is out of range");
    }
    None
}

/// Refuses a report that is past a limit, and shortens its failure's message as a condition's is.
pub fn bounded(mut report: HostReport) -> Result<HostReport, StatusMessage> {
    if let Some(excess) = excess(&report) {
        return Err(Reason::HostCommandFailed.message(format!("The host's reply has {excess}. Examine the host.")));
    }
    if let Some(failure) = report.install.as_mut().and_then(|install| install.failure.as_mut()) {
        failure.message = Reason::JoinFailed.message(&*failure.message).message;
    }
    Ok(report)
}
