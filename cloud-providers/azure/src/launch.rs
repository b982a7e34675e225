//! From nothing to a VM that has run its first-boot script. Each step is decided from what exists.

use crate::arm::Kind;
use crate::operations::{Outcome, POLL_SECONDS};
use crate::resources::{self, state};
use crate::{Azure, bodies};
use serde_json::Value;
use winpool_api::launch::MACHINE_TAG;
use winpool_cloud::{Fault, Order};
use winpool_model::Reason;

fn creating() -> Fault {
    Fault::busy("Creating the VM.", POLL_SECONDS)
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
        let (name, outcome) = (&order.name, self.operations.settle(&self.arm, "launch", &order.name).await?);
        match (self.own(Kind::Vm, order).await?, outcome) {
            (Some(vm), _) if state(&vm) == "Succeeded" => return Ok(()),
            // A failed creation leaves a VM, which the next attempt will wait out.
            (Some(vm), outcome) if state(&vm) == "Failed" => {
                self.arm.delete(Kind::Vm, name).await?;
                return Err(if let Outcome::Failed(why) = outcome { why } else { resources::failure(&vm) }.for_good());
            }
            (Some(_), _) => return Err(creating()),
            (None, Outcome::Failed(why)) => return Err(why.for_good()),
            (None, Outcome::Settled) => {}
        }
        match self.own(Kind::Interface, order).await?.as_ref().map(state) {
            Some("Succeeded") => {}
            None | Some("Failed") => {
                let body = bodies::interface(&self.site, order, jiff::Timestamp::now())?;
                self.operations.follow("launch", name, self.arm.put(Kind::Interface, name, body).await?)?;
            }
            Some(_) => return Err(creating()),
        }
        let body = bodies::vm(&self.site, order, &self.arm.id(Kind::Interface, name), &password()?)?;
        self.operations.follow("launch", name, self.arm.put(Kind::Vm, name, body).await?)?;
        Err(creating())
    }

    /// Azure never runs custom data on Windows, so the script is a managed run command, which can also be read back.
    pub(crate) async fn run_first_boot(&self, order: &Order<'_>) -> Result<String, Fault> {
        match self.arm.get_first_boot(&order.name).await? {
            Some(command) => resources::host_key(&command),
            None => {
                self.arm.put_first_boot(&order.name, bodies::run_command(&self.site, order.first_boot()?)).await?;
                Err(Fault::busy("Running the first-boot script.", POLL_SECONDS))
            }
        }
    }
}

/// Azure insists on one, from three classes of characters. It is kept nowhere.
fn password() -> Result<String, Fault> {
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| Fault::Unknown(error.to_string()))?;
    Ok(format!("Aa1-{}", hex::encode(random)))
}
