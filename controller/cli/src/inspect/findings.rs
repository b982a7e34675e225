//! What `check` and `verify` answer with.

use super::text::{Palette, Tone, plain};
use crate::flags::Format;
use crate::terminal;
use serde::Serialize;
use winpool_model::{Reason, StatusMessage};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Passed,
    Warning,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// A pool, or a node.
    pub subject: String,
    pub check: String,
    pub result: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub message: String,
}

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    findings: &'a [Finding],
}

/// A finding that has yet to be told what it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome(pub Verdict, pub Option<Reason>, pub String);

impl Verdict {
    pub fn saying(self, message: impl Into<String>) -> Outcome {
        Outcome(self, None, message.into())
    }

    pub fn noting(self, note: &StatusMessage) -> Outcome {
        Outcome(self, Some(note.reason), note.message.clone())
    }
}

impl Outcome {
    pub fn of(self, subject: &str, check: &str) -> Finding {
        Finding { subject: subject.into(), check: check.into(), result: self.0, reason: self.1, message: self.2 }
    }
}

/// Returns whether none failed.
pub fn print(findings: &[Finding], format: Option<Format>) -> anyhow::Result<bool> {
    let passed = findings.iter().all(|finding| finding.result != Verdict::Failed);
    let row = |finding: &Finding| {
        let (tone, word) = match finding.result {
            Verdict::Passed => (Tone::Good, "ok"),
            Verdict::Warning => (Tone::Busy, "warning"),
            Verdict::Skipped => (Tone::Plain, "skipped"),
            Verdict::Failed => (Tone::Bad, "FAILED"),
        };
        [plain(&finding.subject), plain(&finding.check), (tone, word.into()), plain(&finding.message)]
    };
    terminal::print(match format {
        Some(format) => format.render(&Report { passed, findings })?,
        None => Palette::of_stdout().table(&findings.iter().map(row).collect::<Vec<_>>()).join("\n") + "\n",
    })?;
    Ok(passed)
}
