//! Gets together what a verb needs on the host.

use super::accounts;
use super::snapshot::Snapshot;
use crate::context::Context;
use crate::error::request_failed;
use crate::objects::Key;
use crate::sources::Sources;
use crate::visit::Errand;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, TryStreamExt};
use std::sync::Arc;
use winpool_api::machine::Operation;
use winpool_model::facts::Verb;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::runtime_classes;
use winpool_windows::call::Call;

const HASHED_AT_ONCE: usize = 2;

type Preparation = BoxFuture<'static, Result<Errand, StatusMessage>>;

/// The future does nothing unless the call is made.
pub fn prepare(context: &Arc<Context>, snapshot: &Snapshot, verb: Verb) -> Option<Preparation> {
    let spec = &snapshot.machine.spec;
    let mut call = Call::new(verb, snapshot.machine.owner());
    call.arguments.is_vm = spec.launch.is_some();
    if let Some(change) = &spec.change {
        call.arguments.build = Some(change.to.clone());
        call.arguments.operation = change.operation;
        call.arguments.serial = change.switch.as_ref().map_or(0, |switch| switch.serial);
    }
    if verb == Verb::Authorize {
        call.arguments.keys = snapshot.decide(winpool_plan::machine::keys_to_authorize)?;
    }
    let live_config = snapshot.pool.as_ref().and_then(|pool| pool.live_config.as_ref());
    call.arguments.probe =
        live_config.filter(|_| spec.node.is_none()).and_then(|live_config| live_config.host_requirements.api.clone());
    if matches!(verb, Verb::Stage | Verb::SyncConfig) {
        call.set_live_config(live_config?);
    }
    match verb {
        Verb::Stage => stage(context.clone(), snapshot, call),
        Verb::Apply => apply(context.clone(), snapshot, call),
        Verb::Remove => Some(remove(context.clone(), snapshot, call)),
        _ => Some(ready(Ok(call.into())).boxed()),
    }
}

/// A Secret that has gone holds up no removal.
fn remove(context: Arc<Context>, snapshot: &Snapshot, mut call: Call) -> Preparation {
    let (key, node) = (Key::of(&*snapshot.machine), snapshot.pool.as_ref().and_then(|pool| pool.spec.node.clone()));
    let reading = async move {
        if let Some(node) = node.filter(|node| node.has_removal_hooks()) {
            call.arguments.secrets =
                Some(Sources { context: &context, namespace: &key.namespace }.node_secrets(&node).await.0);
        }
        Ok(call.into())
    };
    reading.boxed()
}

fn stage(context: Arc<Context>, snapshot: &Snapshot, mut call: Call) -> Option<Preparation> {
    let pool = snapshot.pool.clone()?;
    let blueprint = pool.blueprint.as_ref()?;
    call.arguments.build = Some(blueprint.build.clone());
    let (machine, node) = (&*snapshot.machine, snapshot.machine.spec.node.clone()?);
    let cluster = Key::beside(machine, &machine.spec.cluster_name);
    let install = snapshot.seen.last_call.report()?.install_of(&call.arguments.owner);
    let mut missing = blueprint.programs.clone();
    missing.retain(|_, source| install.is_none_or(|install| !install.binaries.contains(&source.sha256)));
    let fetching = async move {
        let places = context.calls.uploads.take(cluster).await.into();
        call.state = pool.blueprint.as_ref().map(|blueprint| blueprint.render(&node));
        let (cache, registries) = (&context.cache, &pool.registries);
        let found = futures::stream::iter(missing).map(|(name, source)| async move {
            cache.fetch(&name, &source, registries).await.map(|path| (source.sha256, path))
        });
        Ok(Errand { call, programs: found.buffer_unordered(HASHED_AT_ONCE).try_collect().await?, places })
    };
    Some(fetching.boxed())
}

fn apply(context: Arc<Context>, snapshot: &Snapshot, mut call: Call) -> Option<Preparation> {
    let (machine, guest) = (snapshot.machine.clone(), snapshot.guest()?.clone());
    let limit = snapshot.pool.as_ref()?.spec.change_limit(machine.spec.running.is_some(), call.arguments.operation);
    call.arguments.seconds = limit.as_secs();
    let node = snapshot.pool.as_ref()?.spec.node.clone().unwrap_or_default();
    let windows = machine.spec.node.as_ref()?.windows_version;
    let classes = runtime_classes::of(&snapshot.pool.as_ref()?.spec, &[windows]);
    let granting = async move {
        let failed = |error| request_failed(&error);
        let (secrets, read) =
            Sources { context: &context, namespace: &Key::of(&*machine).namespace }.node_secrets(&node).await;
        call.arguments.secrets = read.map(|()| Some(secrets))?;
        if call.arguments.operation == Some(Operation::Warm) {
            return Ok(call.into());
        }
        guest.offer(&classes).await.map_err(failed)?;
        if guest.version.is_some() {
            accounts::grant_proxy(&guest.client, &machine).await.map_err(failed)?;
        }
        if machine.spec.running.is_none() {
            let access = guest.access?;
            call.bootstrap_with(
                &access,
                &accounts::grant_bootstrap(&guest.client, &machine, limit).await.map_err(failed)?,
            );
            if let Some(name) = accounts::node_manager(&machine) {
                let token = accounts::grant_node_manager(&guest.client, &machine, &name).await.map_err(failed)?;
                let late = || {
                    Reason::RequestFailed.message("The hosted cluster has not issued cloud-node-manager's token yet.")
                };
                call.manage_node_with(&access, &token.ok_or_else(late)?);
            }
        }
        Ok(call.into())
    };
    Some(granting.boxed())
}
