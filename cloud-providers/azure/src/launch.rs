//! From nothing to a VM that has run its first-boot script. Each step is decided from what exists.

use crate::arm::Kind;
use crate::operations::{OperationEnd, POLL_SECONDS};
use crate::resources::{self, state};
use crate::{Azure, bodies};
use serde_json::Value;
use winpool_api::launch::MACHINE_TAG;
use winpool_cloud::{Fault, Order};
use winpool_model::{Reason, SecretText};

fn creating() -> Fault {
    Fault::in_progress("Creating the VM.", POLL_SECONDS)
}

impl Azure {
    async fn own(&self, kind: Kind, order: &Order<'_>) -> Result<Option<Value>, Fault> {
        match self.arm.get(kind, &order.name).await? {
            Some(found) if found["tags"][MACHINE_TAG] != *order.mark => {
                Err(Fault::Retryable(Reason::NameTaken.message(format!(
                    "The resource group has another VM or interface named {}. Delete this machine.",
                    order.name
                ))))
            }
            found => Ok(found),
        }
    }

    pub(crate) async fn bring_up(&self, order: &Order<'_>) -> Result<(), Fault> {
        let name = &order.name;
        let outcome = self.operations.settle(&self.arm, "launch", name).await?;
        match (self.own(Kind::Vm, order).await?, outcome) {
            (Some(vm), _) if state(&vm) == "Succeeded" => return Ok(()),
            // A failed creation leaves a VM, which the next attempt will wait out.
            (Some(vm), outcome) if state(&vm) == "Failed" => {
                self.arm.delete(Kind::Vm, name).await?;
                tracing::info!(name, "began to delete the VM, whose creation has failed");
                return Err(
                    if let OperationEnd::Failed(why) = outcome { why } else { resources::failure(&vm) }.into_terminal()
                );
            }
            (Some(_), _) => return Err(creating()),
            (None, OperationEnd::Failed(why)) => return Err(why.into_terminal()),
            (None, OperationEnd::Settled) => {}
        }
        match self.own(Kind::Interface, order).await?.as_ref().map(state) {
            Some("Succeeded") => {}
            None | Some("Failed") => {
                let body = bodies::interface(&self.site, order, jiff::Timestamp::now())?;
                let reply = self.arm.put(Kind::Interface, name, body).await?;
                tracing::info!(name, "began to create the network interface");
                self.operations.follow("launch", name, reply)?;
            }
            Some(_) => return Err(creating()),
        }
        let body = bodies::vm(&self.site, order, &self.arm.id(Kind::Interface, name), password()?.expose())?;
        self.operations.follow("launch", name, self.arm.put(Kind::Vm, name, body).await?)?;
        Err(creating())
    }

    /// Azure never runs custom data on Windows, so the script is a managed run command, which can also be read back.
    pub(crate) async fn run_first_boot(&self, order: &Order<'_>) -> Result<String, Fault> {
        match self.arm.get_first_boot(&order.name).await? {
            Some(command) => resources::host_key(&command),
            None => {
                self.arm.put_first_boot(&order.name, bodies::run_command(&self.site, order.first_boot()?)).await?;
                tracing::info!(name = order.name, "started the first-boot script");
                Err(Fault::in_progress("Running the first-boot script.", POLL_SECONDS))
            }
        }
    }
}

/// Azure requires an administrator's password, from three classes of characters. It is kept nowhere.
fn password() -> Result<SecretText, Fault> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| Fault::unknown(error.to_string()))?;
    Ok(format!("Aa1-{}", hex::encode(random)).into())
}
