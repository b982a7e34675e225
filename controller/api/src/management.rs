//! A pool's `management`, and what it comes to once defaults and percentages are applied.

use crate::automation::{ImagePolicy, Patching, or_minutes};
use crate::machine::Operation;
use crate::platform::PlatformKind;
use crate::pool::PoolSpec;
use crate::text::DurationText;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Management {
    /// InPlace, the default on BareMetal, upgrades each node on the machine that it has. Replace, the default
    /// elsewhere, joins new machines and deletes the old ones.
    pub upgrade_type: Option<UpgradeType>,
    /// Settings for upgradeType InPlace.
    pub in_place: Option<InPlace>,
    /// Settings for upgradeType Replace.
    pub replace: Option<Replace>,
    /// How long a host may take to become a Ready node, not counting transfers and its reboot, before the attempt is
    /// stopped and tried again. A joining host that has not answered for this long is given up for another, so allow for its
    /// longest reboot. A VM that is still failing this long after its launch is replaced. Unset or 0 means 30m.
    pub join_timeout: Option<DurationText>,
    /// Repairs a node that stays not Ready: applies its state again, then reboots, power-cycles and at last replaces it.
    pub auto_repair: Option<bool>,
    /// How long a node may be not Ready before each of those steps. Unset or 0 means 8m.
    pub repair_after: Option<DurationText>,
    /// How Windows itself is kept up to date.
    pub patching: Option<Patching>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeType {
    InPlace,
    Replace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InPlace {
    /// How many nodes may be out for upgrades, patches and reboots: a number, or a percentage of replicas rounded down to no less
    /// than 1. Nodes that are joining, leaving or not Ready count too. Default 1.
    #[schemars(transform = amount_from::<1>)]
    pub max_unavailable: Option<IntOrString>,
    /// How long an upgraded node has to become Ready before its host switches back by itself. Unset or 0 means 15m.
    pub verify_timeout: Option<DurationText>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replace {
    /// RollingUpdate, the default, replaces outdated machines by itself. OnDelete waits until you delete them.
    pub strategy: Option<Strategy>,
    /// Settings for strategy RollingUpdate.
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    RollingUpdate,
    OnDelete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.maxSurge) || !(string(self.maxSurge) in ['0', '0%']) || has(self.maxUnavailable) && !(string(self.maxUnavailable) in ['0', '0%'])",
    "message": "with a maxSurge of 0 no machine could be replaced: set maxUnavailable above 0",
}]))]
pub struct RollingUpdate {
    /// How many machines there may be beyond replicas: a number, or a percentage of replicas rounded up. On BareMetal
    /// and Metal3 each needs a free host. Default 1, but 0 on Metal3 unless maxUnavailable is set to 0.
    #[schemars(transform = amount_from::<0>)]
    pub max_surge: Option<IntOrString>,
    /// How far the ready nodes may fall below replicas: a number, or a percentage of replicas rounded down, to no less
    /// than 1 if maxSurge is 0. Default 0.
    #[schemars(transform = amount_from::<0>)]
    pub max_unavailable: Option<IntOrString>,
}

fn amount_from<const LEAST: u8>(schema: &mut Schema) {
    let zero = if LEAST == 0 { "0%?|" } else { "" };
    let text = format!("self.matches('^({zero}100%|[1-9][0-9]?%|[1-9][0-9]{{0,3}})$')");
    let rule = format!("type(self) == int ? self >= {LEAST} && self <= 5000 : {text}");
    let message = format!("must be a number from {LEAST} to 5000, or a percentage from {LEAST}% to 100%");
    schema.insert("x-kubernetes-validations".into(), json!([{"rule": rule, "message": message}]));
}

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

impl PoolSpec {
    pub fn rollout(&self) -> Rollout {
        let management = self.management.clone().unwrap_or_default();
        let replace = management.replace.unwrap_or_default();
        let is_bare_metal = self.platform.kind == PlatformKind::BareMetal;
        if management.upgrade_type.map_or(is_bare_metal, |given| given == UpgradeType::InPlace) {
            let given = self.hundredths(management.in_place.and_then(|in_place| in_place.max_unavailable));
            return Rollout::InPlace { max_unavailable: (given.unwrap_or(0) / 100).max(1) };
        }
        if replace.strategy == Some(Strategy::OnDelete) {
            return Rollout::OnDelete;
        }
        let rolling = replace.rolling_update.unwrap_or_default();
        let unavailable = self.hundredths(rolling.max_unavailable);
        let reuses_hosts = self.platform.kind == PlatformKind::Metal3 && unavailable != Some(0);
        let max_surge =
            self.hundredths(rolling.max_surge).map_or(usize::from(!reuses_hosts), |given| given.div_ceil(100));
        let max_unavailable = unavailable.unwrap_or(0) / 100;
        Rollout::Replace { max_surge, max_unavailable: max_unavailable.max(usize::from(max_surge == 0)) }
    }

    /// An amount in hundredths of a node, for the caller to round.
    fn hundredths(&self, amount: Option<IntOrString>) -> Option<usize> {
        let text = match amount? {
            IntOrString::Int(count) => count.to_string(),
            IntOrString::String(text) => text,
        };
        let (digits, unit) = text.strip_suffix('%').map_or((text.as_str(), 100), |digits| (digits, self.wanted()));
        Some(usize::from(digits.parse::<u16>().ok()?) * unit)
    }

    /// How long a host runs a change before it gives up for want of a commit.
    pub fn trial_limit(&self, is_upgrade: bool) -> SignedDuration {
        let management = self.management.clone().unwrap_or_default();
        let (given, default_minutes) = match is_upgrade {
            true => (management.in_place.and_then(|in_place| in_place.verify_timeout), 15),
            false => (management.join_timeout, 30),
        };
        or_minutes(given.as_ref(), default_minutes)
    }

    /// Installing updates and pulling images come on top.
    pub fn change_limit(&self, is_upgrade: bool, operation: Option<Operation>) -> SignedDuration {
        let is_long = matches!(operation, Some(Operation::Patch | Operation::Warm));
        self.trial_limit(is_upgrade) + SignedDuration::from_hours(if is_long { 2 } else { 0 })
    }

    /// `None` without autoRepair.
    pub fn repair_after(&self) -> Option<SignedDuration> {
        let management = self.management.as_ref().filter(|given| given.auto_repair == Some(true))?;
        Some(or_minutes(management.repair_after.as_ref(), 8))
    }

    pub fn patching(&self) -> Patching {
        self.management.as_ref().and_then(|given| given.patching.clone()).unwrap_or_default()
    }

    pub fn follows_images(&self) -> bool {
        self.patching().images == Some(ImagePolicy::Latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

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
