//! What `diff` answers with.

use crate::inspect::text::{Palette, Tone, plain};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;
use winpool_model::pool::Rollout;
use winpool_plan::pool::forecast::PlannedAction;

/// From the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
pub enum Effect {
    #[default]
    None,
    Live,
    Rollout,
    Replace,
    /// The controller would not carry it out.
    #[value(skip)]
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
    /// Unset where it cannot be told apart from the other changes'.
    pub effect: Option<Effect>,
}

#[derive(Serialize)]
pub struct Machine {
    pub name: String,
    pub node: Option<String>,
    #[serde(serialize_with = "by_name")]
    pub fate: PlannedAction,
}

fn by_name<S: serde::Serializer>(fate: &PlannedAction, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{fate:?}"))
}

impl Effect {
    pub fn of(fate: PlannedAction) -> Self {
        match fate {
            PlannedAction::Stays => Self::None,
            PlannedAction::Promoted | PlannedAction::Removed => Self::Live,
            PlannedAction::Upgraded => Self::Rollout,
            PlannedAction::Replaced | PlannedAction::ReplacedOnceDeleted => Self::Replace,
            PlannedAction::Refused => Self::Refused,
        }
    }

    fn cell(self) -> (Tone, String) {
        let (tone, word) = match self {
            Self::None => (Tone::Good, "no change"),
            Self::Live => (Tone::Good, "live"),
            Self::Rollout => (Tone::Busy, "rollout"),
            Self::Replace => (Tone::Busy, "replace"),
            Self::Refused => (Tone::Bad, "refused"),
        };
        (tone, word.into())
    }
}

pub fn pace(rollout: Rollout) -> Option<String> {
    match rollout {
        Rollout::InPlace { max_unavailable } => {
            Some(format!("Nodes are upgraded at most {max_unavailable} at a time."))
        }
        Rollout::Replace { max_surge, max_unavailable } => Some(format!(
            "Meanwhile the pool has at most {max_surge} extra machines, and lacks at most {max_unavailable}."
        )),
        Rollout::OnDelete => None,
    }
}

fn fields(changes: &[Field], palette: Palette) -> Vec<String> {
    let shown = |value: &Value| if value.is_null() { "unset".into() } else { value.to_string() };
    let row = |change: &Field| {
        let effect = change.effect.map_or(plain(""), Effect::cell);
        [plain(&change.field), effect, plain(format!("{} → {}", shown(&change.from), shown(&change.to)))]
    };
    palette.table(&changes.iter().map(row).collect::<Vec<_>>())
}

fn machines(pool: &Pool, palette: Palette) -> Vec<String> {
    let row = |machine: &Machine| {
        let words = match machine.fate {
            PlannedAction::Stays => "stays",
            PlannedAction::Promoted => "is a spare, and joins",
            PlannedAction::Removed if machine.node.is_some() => "is drained and removed",
            PlannedAction::Removed => "is removed",
            PlannedAction::Upgraded => "is drained and upgraded in place",
            PlannedAction::Replaced => "is replaced",
            PlannedAction::ReplacedOnceDeleted => "is replaced once you delete it",
            PlannedAction::Refused => "would have to be replaced: set upgradeType to Replace, or delete it",
        };
        let tone = if machine.fate == PlannedAction::Stays { Tone::Plain } else { Effect::of(machine.fate).cell().0 };
        [plain(&machine.name), plain(machine.node.as_deref().unwrap_or_default()), (tone, words.into())]
    };
    let new = [("nodes", pool.new_nodes), ("spares", pool.new_spares)].into_iter().filter(|(_, count)| *count > 0);
    let mut lines = palette.table(&pool.machines.iter().map(row).collect::<Vec<_>>());
    lines.extend(new.map(|(what, count)| format!("New {what}: {count}.")));
    lines
}

impl Report {
    pub fn draw(&self, palette: Palette) -> String {
        let block = |kind: &str, name: &str, is_new: bool, effect, lines: Vec<String>| {
            let heading =
                palette.table(&[[plain(format!("{kind} {name}")), plain(if is_new { "new" } else { "" }), effect]]);
            format!("{}\n", [heading, lines].concat().join("\n  "))
        };
        let others =
            self.others.iter().map(|it| block(&it.kind, &it.name, it.new, plain(""), fields(&it.changes, palette)));
        let pools = self.pools.iter().map(|pool| {
            let notes = pool.notes.iter().map(|note| palette.paint(Tone::Plain, note)).collect();
            let lines = [fields(&pool.changes, palette), machines(pool, palette), notes].concat();
            block("WindowsNodePool", &pool.name, pool.new, pool.effect.cell(), lines)
        });
        others.chain(pools).collect()
    }
}
