//! Carries out what a pool's ledger says. Doing so twice has the effect of doing it once.

use crate::context::Context;
use crate::error::{Error, unless_exists, unless_gone};
use crate::objects;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::json;
use winpool_api::launch::Launch;
use winpool_api::state::Intent;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_model::hosted::HostedCluster;
use winpool_plan::pool::new_machine;

pub async fn carry_out(
    context: &Context,
    pool: &WindowsNodePool,
    hosted: Option<&HostedCluster>,
    launch: Option<&Launch>,
    intents: &[Intent],
) -> Result<(), Error> {
    let api: Api<WindowsMachine> = context.api_beside(pool);
    for intent in intents {
        match (intent, hosted) {
            (Intent::Create { name, nonce, failure_domain, spare, host }, Some(hosted)) => {
                let mut machine =
                    new_machine(pool, &hosted.spec.infra_id, name, nonce, *spare, launch, failure_domain.as_deref());
                machine.spec.wanted_host = *host;
                unless_exists(api.create(&PostParams::default(), &machine).await)?;
            }
            (Intent::Create { .. }, None) => {}
            (Intent::Promote { name }, _) => {
                let joining = Patch::Merge(json!({"spec": {"isSpare": false, "rebootedFor": pool.wanted_reboot()}}));
                unless_gone(api.patch(name, &PatchParams::default(), &joining).await)?;
            }
            (Intent::Disrupt { name, generation, change, repair }, _) => {
                if let Some(machine) =
                    api.get_opt(name).await?.filter(|found| found.metadata.generation == Some(*generation))
                {
                    objects::patch(&api, &machine, json!({"spec": {"change": change, "repair": repair}})).await?;
                }
            }
            (Intent::Delete { name }, _) => unless_gone(api.delete(name, &DeleteParams::default()).await)?,
        }
    }
    Ok(())
}
