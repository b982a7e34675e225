//! Prints the findings of `check` and `verify`.

use super::text::{Palette, Tone, plain};
use crate::flags::Format;
use crate::terminal;
use serde::Serialize;
use winpool_inspect::findings::{CheckStatus, Finding};

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    findings: &'a [Finding],
}

/// Returns whether none failed.
pub fn print(findings: &[Finding], format: Option<Format>) -> anyhow::Result<bool> {
    let passed = findings.iter().all(|finding| finding.result != CheckStatus::Failed);
    let row = |finding: &Finding| {
        let (tone, word) = match finding.result {
            CheckStatus::Passed => (Tone::Good, "ok"),
            CheckStatus::Warning => (Tone::Busy, "warning"),
            CheckStatus::Skipped => (Tone::Plain, "skipped"),
            CheckStatus::Failed => (Tone::Bad, "FAILED"),
        };
        [plain(&finding.subject), plain(&finding.check), (tone, word.into()), plain(&finding.message)]
    };
    terminal::print(match format {
        Some(format) => format.render(&Report { passed, findings })?,
        None => Palette::of_stdout().table(&findings.iter().map(row).collect::<Vec<_>>()).join("\n") + "\n",
    })?;
    Ok(passed)
}
