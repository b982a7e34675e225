//! What a pool's spec comes to once defaults and percentages are applied.

use crate::duration::or_minutes;
use crate::operation::OperationDescriptor;
use crate::platform::PlatformDescriptor;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use winpool_api::automation::{ImagePolicy, Patching};
use winpool_api::machine::Operation;
use winpool_api::management::{RollingUpdate, Strategy, UpgradeType};
use winpool_api::pool::PoolSpec;

/// How outdated nodes become current ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rollout {
    InPlace { max_unavailable: usize },
    Replace { max_surge: usize, max_unavailable: usize },
    OnDelete,
}

impl Rollout {
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::InPlace { .. })
    }
}

pub trait PoolSpecExt {
    fn platform_descriptor(&self) -> &'static PlatformDescriptor;

    /// The name of the Secret with the cloud's credentials.
    fn credentials_secret(&self) -> String;

    fn rollout(&self) -> Rollout;

    /// How long a host may take to become a Ready node.
    fn join_timeout(&self) -> SignedDuration;

    /// How long a host runs a change before it gives up for want of a commit.
    fn change_limit(&self, has_joined: bool, operation: Option<Operation>) -> SignedDuration;

    /// How long a node may be not Ready before each step of a repair. `None` without `autoRepair`.
    fn repair_after(&self) -> Option<SignedDuration>;

    fn patching(&self) -> Patching;

    /// Whether each round of patching looks for a newer image.
    fn follows_images(&self) -> bool;
}

impl PoolSpecExt for PoolSpec {
    fn platform_descriptor(&self) -> &'static PlatformDescriptor {
        PlatformDescriptor::of(self.platform.kind)
    }

    fn credentials_secret(&self) -> String {
        match (self.platform_descriptor().credentials_secret)(&self.platform) {
            Some(given) => given.name.0.clone(),
            None => format!("{}-winpool-credentials", self.cluster_name.0),
        }
    }

    fn rollout(&self) -> Rollout {
        let management = self.management.clone().unwrap_or_default();
        let upgrade_type = management.upgrade_type.unwrap_or(self.platform_descriptor().default_upgrade_type);
        if upgrade_type == UpgradeType::InPlace {
            let given = hundredths(self, management.in_place.and_then(|in_place| in_place.max_unavailable));
            return Rollout::InPlace { max_unavailable: (given.unwrap_or(0) / 100).max(1) };
        }
        let replace = management.replace.unwrap_or_default();
        if replace.strategy == Some(Strategy::OnDelete) {
            return Rollout::OnDelete;
        }
        rolling_update(self, replace.rolling_update.unwrap_or_default())
    }

    fn join_timeout(&self) -> SignedDuration {
        or_minutes(self.management.as_ref().and_then(|management| management.join_timeout.as_ref()), 30)
    }

    fn change_limit(&self, has_joined: bool, operation: Option<Operation>) -> SignedDuration {
        let in_place = self.management.as_ref().and_then(|management| management.in_place.as_ref());
        let verify_timeout = or_minutes(in_place.and_then(|in_place| in_place.verify_timeout.as_ref()), 15);
        let timeout = if has_joined { verify_timeout } else { self.join_timeout() };
        match operation {
            Some(operation) => timeout + OperationDescriptor::of(operation).extra_time,
            None => timeout,
        }
    }

    fn repair_after(&self) -> Option<SignedDuration> {
        let management = self.management.as_ref().filter(|management| management.auto_repair == Some(true))?;
        Some(or_minutes(management.repair_after.as_ref(), 8))
    }

    fn patching(&self) -> Patching {
        self.management.as_ref().and_then(|management| management.patching.clone()).unwrap_or_default()
    }

    fn follows_images(&self) -> bool {
        self.patching().images == Some(ImagePolicy::Latest)
    }
}

/// The two limits are never both 0, or no machine could be replaced.
fn rolling_update(pool: &PoolSpec, given: RollingUpdate) -> Rollout {
    let unavailable = hundredths(pool, given.max_unavailable);
    let max_surge = match hundredths(pool, given.max_surge) {
        Some(surge) => surge.div_ceil(100),
        None if unavailable == Some(0) => 1,
        None => pool.platform_descriptor().default_max_surge,
    };
    let least_unavailable = if max_surge == 0 { 1 } else { 0 };
    Rollout::Replace { max_surge, max_unavailable: (unavailable.unwrap_or(0) / 100).max(least_unavailable) }
}

/// A number or a percentage of the pool's replicas, in hundredths of a node for the caller to round.
fn hundredths(pool: &PoolSpec, amount: Option<IntOrString>) -> Option<usize> {
    let text = match amount? {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(text) => text,
    };
    let number = |digits: &str| digits.parse::<u16>().ok().map(usize::from);
    match text.strip_suffix('%') {
        Some(percent) => Some(number(percent)? * pool.wanted()),
        None => Some(number(&text)? * 100),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn of_ten(management: Value) -> Rollout {
        PoolSpec { replicas: Some(10), management: serde_json::from_value(management).unwrap(), ..Default::default() }
            .rollout()
    }

    #[test]
    fn an_in_place_percentage_rounds_down_but_never_to_zero() {
        for (given, max_unavailable) in
            [(json!(null), 1), (json!(3), 3), (json!("3"), 3), (json!("25%"), 2), (json!("5%"), 1)]
        {
            assert_eq!(
                of_ten(json!({"inPlace": {"maxUnavailable": given}})),
                Rollout::InPlace { max_unavailable },
                "{given}"
            );
        }
    }

    #[test]
    fn metal3_needs_no_spare_host_unless_no_node_may_be_missing() {
        for (given, max_surge, max_unavailable) in [(json!({}), 0, 1), (json!({"maxUnavailable": 0}), 1, 0)] {
            let spec = json!({"clusterName": "c", "platform": {"type": "Metal3"}, "management": {"replace": {"rollingUpdate": given}}});
            assert_eq!(
                serde_json::from_value::<PoolSpec>(spec).unwrap().rollout(),
                Rollout::Replace { max_surge, max_unavailable }
            );
        }
    }

    #[test]
    fn a_surge_rounds_up_and_a_replacement_always_has_room() {
        for (given, max_surge, max_unavailable) in [
            (json!({}), 1, 0),
            (json!({"maxSurge": "25%", "maxUnavailable": "25%"}), 3, 2),
            (json!({"maxSurge": 0, "maxUnavailable": "5%"}), 0, 1),
        ] {
            let rollout = of_ten(json!({"upgradeType": "Replace", "replace": {"rollingUpdate": given}}));
            assert_eq!(rollout, Rollout::Replace { max_surge, max_unavailable }, "{given}");
        }
    }
}
