//! What `diff` answers with.

use super::changes::Change;
use serde::Serialize;
use serde_json::Value;
use winpool_plan::pool::forecast::PlannedAction;

/// What an edit does to nodes, from the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    #[default]
    None,
    Live,
    Rollout,
    Replace,
    /// The controller would not carry it out.
    Refused,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub effect: Effect,
    /// Hosts, releases and WindowsClusters.
    pub others: Vec<Other>,
    pub pools: Vec<Pool>,
}

#[derive(Serialize)]
pub struct Other {
    pub kind: String,
    pub name: String,
    pub new: bool,
    pub changes: Vec<Field>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub new: bool,
    pub effect: Effect,
    pub version: Option<String>,
    pub changes: Vec<Field>,
    pub machines: Vec<Machine>,
    pub new_nodes: usize,
    pub new_spares: usize,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Field {
    pub field: String,
    pub from: Value,
    pub to: Value,
    /// `None` where the field cannot be changed by itself.
    pub effect: Option<Effect>,
}

#[derive(Serialize)]
pub struct Machine {
    pub name: String,
    pub node: Option<String>,
    #[serde(rename = "fate", serialize_with = "by_name")]
    pub action: PlannedAction,
}

impl Field {
    pub(super) fn new(change: Change, effect: Option<Effect>) -> Self {
        Self { field: change.path.join("."), from: change.from, to: change.to, effect }
    }
}

fn by_name<S: serde::Serializer>(action: &PlannedAction, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{action:?}"))
}

impl Effect {
    pub fn of(action: PlannedAction) -> Self {
        match action {
            PlannedAction::Stays => Self::None,
            PlannedAction::Promoted | PlannedAction::Removed => Self::Live,
            PlannedAction::Upgraded => Self::Rollout,
            PlannedAction::Replaced | PlannedAction::ReplacedOnceDeleted => Self::Replace,
            PlannedAction::Refused => Self::Refused,
        }
    }
}
