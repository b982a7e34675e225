//! The hosts' BMCs.

use super::link::Link;
use crate::oracle;
use crate::world::World;
use async_trait::async_trait;
use winpool_api::host::Power;
use winpool_model::facts::Reset;
use winpool_model::{Reason, StatusMessage};
use winpool_reconcile::Bmc;
use winpool_redfish::{Access, Failure};

fn computer(access: &Access) -> &str {
    access.address.trim_start_matches("https://")
}

fn silence() -> StatusMessage {
    Reason::BMCFailed.message("The BMC does not answer.")
}

#[async_trait]
impl Bmc for Link {
    async fn power(&self, access: &Access) -> Result<Power, StatusMessage> {
        let reading = |world: &mut World| {
            let answers = !world.chance(world.scenario.odds.failed_call);
            let found = world.computers.get(computer(access)).filter(|_| answers).ok_or_else(silence)?;
            Ok(if found.is_off { Power::Off } else { Power::On })
        };
        self.act(reading).await
    }

    async fn reset(&self, access: &Access, reset: Reset) -> Result<(), Failure> {
        let resetting = |world: &mut World| {
            if reset == Reset::Cycle {
                oracle::before_powering_off(world, computer(access), true);
                world.set_power(computer(access), false);
            }
            world.set_power(computer(access), true);
            if world.chance(world.scenario.odds.failed_call) {
                return Err(Failure { is_refusal: false, ..silence().into() });
            }
            Ok(())
        };
        self.act(resetting).await
    }
}
