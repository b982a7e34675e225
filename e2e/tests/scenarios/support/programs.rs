//! Finding and running other programs.

use std::io::Write;
use std::process::{Child, Command, Stdio};

/// The path that hack/test gives in this variable. A test fails without it, and never passes unrun.
#[track_caller]
pub fn required_path(variable: &str) -> String {
    let path = std::env::var(variable).unwrap_or_default();
    assert!(!path.is_empty(), "{variable} names nothing: run the tests with hack/test, and install what it asks for");
    path
}

/// Runs the command to its end. Returns its stdout if it succeeded, and else its stderr.
pub fn finish(mut command: Command, input: &[u8]) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_string();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
