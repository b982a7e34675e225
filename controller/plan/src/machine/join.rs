//! From a new machine to the start of its first switch.

use super::input::MachineInput;
use super::messages::{paused, staging};
use super::step::{Decision, Step};
use super::{launch, power};
use crate::cluster_view::Cluster;
use crate::host::{self, FRESH};
use crate::node;
use kube::ResourceExt;
use winpool_api::WindowsMachine;
use winpool_api::machine::{Change, MachineSpec, NodeIdentity, Operation};
use winpool_api::version::WindowsVersion;
use winpool_model::facts::{HostReport, HostRequirements, Instance, Verb};
use winpool_model::{Reason, StatusMessage};

/// The name that the machine's Node has, or would get.
pub fn node_name(machine: &WindowsMachine, instance: Option<&Instance>, report: Option<&HostReport>) -> Option<String> {
    machine.spec.node.clone().or_else(|| identity(machine, instance?, report?).ok()).map(|identity| identity.name)
}

fn identity(machine: &WindowsMachine, instance: &Instance, report: &HostReport) -> Result<NodeIdentity, StatusMessage> {
    let identify = if report.install_of(&machine.owner()).is_some() { host::own_identity } else { host::identity };
    let found = identify(report, instance.node_name.as_deref(), instance.node_ip.as_deref())?;
    Ok(NodeIdentity { provider_id: instance.provider_id.clone(), aliases: instance.aliases.clone(), ..found })
}

fn waiting_for_pool() -> Decision {
    Step::Wait.with_message(Reason::WaitingForPool.message("Waiting for the pool. Its Ready condition says why."))
}

pub fn provision(input: &MachineInput) -> Decision {
    match (input.target, &input.spec().launch) {
        (None, _) => waiting_for_pool(),
        _ if input.is_paused => Step::Wait.with_message(paused()),
        (Some(_), Some(launch)) => launch::provision(input, launch),
        (Some(_), None) => Step::Provision.with_message(Reason::Provisioning.message("Getting a host.")),
    }
}

fn of_wanted_windows(input: &MachineInput, found: NodeIdentity) -> Result<NodeIdentity, StatusMessage> {
    let wanted = input.pool.and_then(|pool| pool.windows_version).filter(|_| input.spec().launch.is_some());
    match wanted.filter(|wanted| *wanted != found.windows_version) {
        Some(wanted) => Err(Reason::UnsupportedHost.message(format!(
            "The image has {}, not {wanted}. Choose another image, or correct windowsVersion.",
            found.windows_version
        ))),
        None => Ok(found),
    }
}

/// The host may well suit another cluster, so it is not given up.
pub fn unmet_requirement(
    host_requirements: &HostRequirements,
    report: &HostReport,
    found: &NodeIdentity,
) -> Option<StatusMessage> {
    if host_requirements.has_custom_vxlan_port && found.windows_version == WindowsVersion::Server2019 {
        return Some(Reason::UnsupportedHost.message(
            "The overlay has a custom VXLAN port, which Windows Server 2019 cannot use. Set windowsVersion to 2022 or 2025, and delete this machine.",
        ));
    }
    let ((server, port), failure) = host_requirements.api.as_ref().zip(report.api_failure.as_ref())?;
    Some(Reason::ApiUnreachableFromHost.message(format!(
        "The host cannot reach the API server at {server} port {port}. Check its DNS, routes and firewalls. It said: {failure}"
    )))
}

/// A VM that has answered needs neither its first-boot script nor its failed attempts again.
fn adopt(spec: &mut MachineSpec, found: NodeIdentity) {
    spec.node = Some(found);
    spec.launch.iter_mut().for_each(|launch| (launch.first_boot, launch.refusal) = (None, None));
}

pub fn next(input: &MachineInput, instance: &Instance) -> Decision {
    let inspecting = || Reason::Inspecting.message("Inspecting the host.");
    let is_vm = input.spec().launch.is_some();
    let Some(report) = input.report().filter(|_| input.spec().node.is_some() || input.has_report_within(FRESH)) else {
        if is_vm && (input.spec().node.is_none() || input.spec().warmed.is_some()) {
            return Step::Call(Verb::Inspect).with_message(launch::booting(input));
        }
        let inspect = input.call(Verb::Inspect, inspecting());
        let is_hopeless =
            input.spec().node.is_none() && input.unadopted_node.is_none() && input.last_call.is_silent(input.now);
        return if is_hopeless { Step::Retire.with_message(inspect.message) } else { inspect };
    };
    let Some(recorded) = &input.spec().node else {
        return match identity(input.machine, instance, report).and_then(|found| of_wanted_windows(input, found)) {
            // The next VM would be no better, so it is the pool that replaces it, and slowly.
            Err(unfit) if is_vm || input.unadopted_node.is_some() => Step::Wait.with_message(unfit),
            Err(unfit) => Step::Retire.with_message(unfit),
            Ok(found) => {
                match clash(input, &found).or_else(|| unmet_requirement(input.host_requirements?, report, &found)) {
                    Some(clash) => Step::Wait.with_message(clash),
                    None => input.record(|spec| adopt(spec, found)).with_message(inspecting()),
                }
            }
        };
    };
    match (clash(input, recorded), input.target) {
        (Some(clash), _) => Step::Wait.with_message(clash),
        (None, None) => waiting_for_pool(),
        (None, Some(target)) if input.has_staged(target) && input.has_live_config() => match input.spec().is_spare {
            true => input.begin(
                Change::operation(target, Operation::Warm, power::warm_digest(input).as_ref()),
                Reason::Staging.message("Warming the spare."),
            ),
            false => input.begin(Change::to(target), Reason::Joining.message("Starting the node.")),
        },
        (None, Some(target)) => input.call(Verb::Stage, staging(target)),
    }
}

/// Of two machines that recorded a name at the same moment, the one further on keeps it, else the first by name.
fn clash(input: &MachineInput, identity: &NodeIdentity) -> Option<StatusMessage> {
    let taken = |what: String| {
        Reason::NameTaken
            .message(format!("{what}. Give the host a name of its own, then delete this machine to start again."))
    };
    let has_priority = |other: &WindowsMachine| {
        let has_begun = other.spec.running.is_some() || other.spec.change.is_some();
        has_begun || input.spec().node.is_none() || other.name_any() < input.machine.name_any()
    };
    for other in input.siblings.iter().filter(|other| has_priority(other)) {
        match &other.spec.node {
            Some(theirs) if theirs.computer_name == identity.computer_name => {
                return Some(taken(format!(
                    "Machine {} has the computer name {} too",
                    other.name_any(),
                    theirs.computer_name
                )));
            }
            Some(theirs) if theirs.name == identity.name => {
                return Some(taken(format!("Machine {} has the nodeName {} too", other.name_any(), theirs.name)));
            }
            _ => {}
        }
    }
    let is_foreign =
        matches!(input.cluster, Cluster::Up { node_with_same_name: Some(found), .. } if !node::is(found, identity));
    is_foreign.then(|| taken(format!("The cluster already has a Node named {}", identity.name)))
}
