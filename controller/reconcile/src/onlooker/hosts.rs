//! Calls to hosts that leave them as they were.

use super::Onlooker;
use crate::error::Error;
use crate::queue::reference;
use crate::visit::{connect, visit};
use jiff::Timestamp;
use kube::ResourceExt;
use std::time::Duration;
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::facts::{HostRequirements, Login, Verb};
use winpool_model::{Reason, StatusMessage};
use winpool_plan::host::{self as plan, HostInput, LastCall};
use winpool_plan::machine::{Cluster, unmet_requirement};
use winpool_ssh::Session;
use winpool_windows::call::Call;
use winpool_windows::logs::{self, Log, Scope};

const LOGS_LIMIT: Duration = Duration::from_secs(300);

impl Onlooker {
    /// The host as the controller would leave it after an inspection, and which of a pool's demands it fails.
    pub async fn inspect(
        &self,
        host: &WindowsHost,
        host_requirements: Option<&HostRequirements>,
    ) -> (WindowsHost, Option<StatusMessage>) {
        let mut call = Call::new(Verb::Inspect, String::new());
        call.arguments.probe = host_requirements.and_then(|host_requirements| host_requirements.api.clone());
        let outcome = visit(&self.context, &self.namespace, &winpool_model::host::login(host), call.into()).await;
        let (reply, now) = (outcome.reply, Timestamp::now());
        let last_call = LastCall {
            verb: Some(Verb::Inspect),
            report: reply.report.map(|report| (report, now)),
            trouble: reply.error.map(|error| (error, now)),
        };
        let view = HostInput { host, claimant: None, cluster: Cluster::Gone, last_call: &last_call, power: None, now };
        let status = plan::status(&view, plan::next(&view).1.as_ref(), None);
        let mut inspected = WindowsHost { status: Some(status), ..host.clone() };
        inspected.annotations_mut().extend(outcome.host_key.map(|key| (keys::HOST_KEY.into(), key.to_string())));

        let unmet = last_call.report().zip(host_requirements).and_then(|(report, host_requirements)| {
            let (name, address) = (host.spec.node_name.as_ref(), host.spec.node_ip.as_ref());
            let found =
                plan::identity(report, name.map(|name| name.0.as_str()), address.map(|address| address.0.as_str()));
            unmet_requirement(host_requirements, report, &found.ok()?)
        });
        (inspected, unmet)
    }

    pub async fn login(&self, machine: &WindowsMachine) -> Result<Login, StatusMessage> {
        let (spec, none) = (&machine.spec, || Reason::Provisioning.message("It has no host. winpool status says why."));
        let found =
            self.context.provider(spec.platform)?.get(machine, spec.instance_id.as_ref().ok_or_else(none)?).await;
        let instance = found.map_err(|error| Error::from(error).note())?.ok_or_else(none)?;
        let settings = self.context.stores.settings.get(&reference(&self.key(&spec.cluster_name)));
        let jump = settings.filter(|_| spec.launch.is_some()).and_then(|settings| winpool_model::host::jump(&settings));
        instance.obstacle.map_or(Ok(Login { jump: jump.map(Box::new), ..instance.login }), Err)
    }

    /// Only the controller trusts a key on first use, since only it can remember one.
    pub async fn logs(&self, login: &Login, scope: Scope) -> Result<Vec<Log>, StatusMessage> {
        let mut hops = login.jump.iter().map(|jump| &jump.login).chain([login]);
        if let Some(unpinned) = hops.find(|hop| hop.host_key.is_none()) {
            return Err(Reason::HostUnreachable.message(format!(
                "The controller has pinned no host key for {}, so nothing was sent. Wait until it has, or give a hostKey.",
                unpinned.address
            )));
        }
        let connection = connect(&self.context, &self.namespace, login).await?;
        let folder = logs::folder(fastrand::u64(..));
        let read = read_logs(&connection.session, &folder, scope).await;
        connection.session.remove_folders(|name| name == folder).await;
        connection.session.close().await;
        read
    }
}

async fn read_logs(session: &Session, folder: &str, scope: Scope) -> Result<Vec<Log>, StatusMessage> {
    session.create_folder(folder).await?;
    session.upload(&logs::script_path(folder), logs::SCRIPT.as_bytes()).await?;
    let output = session.run_reading(&logs::command(folder, scope), LOGS_LIMIT, logs::MAX_REPLY_BYTES).await?;
    logs::parse(&output.stdout, &output.stderr)
}
