//! The real PowerShell reads what winpool writes.

use crate::text::kubelet_command;
use serde_json::{Value, json};
use std::process::Command;
use winpool_samples::{AWKWARD, examples, text, word};

/// Runs after the script's functions for files, in a folder that has these files.
fn run(script: &str, files: &[(&str, String)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "$ErrorActionPreference = 'Stop'\n{}\n{script}",
        include_str!("../../../windows/powershell/lib/files.ps1")
    );
    for (name, text) in files.iter().chain([&("test.ps1", script)]) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut pwsh = Command::new("pwsh");
    pwsh.current_dir(folder.path()).env("HOME", folder.path()).env("POWERSHELL_UPDATECHECK", "Off");
    let output =
        pwsh.env("POWERSHELL_TELEMETRY_OPTOUT", "1").args(["-NoProfile", "-File", "test.ps1"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// On Linux too, .NET splits a process's arguments by Windows' rules.
#[test]
fn a_services_command_line_splits_into_the_words_that_it_was_made_of() {
    let names: Vec<_> = examples(100, word("a \t\"\\\\&ü", 8)).into_iter().chain([AWKWARD.into()]).collect();
    let lines: Vec<_> = names.iter().map(|name| kubelet_command(name)).collect();
    let script = r"[Diagnostics.Process]::Start('printf', '%s\0 ' + (Read-Text lines)).WaitForExit()";
    let printed = run(script, &[("lines", lines.join(" "))]);
    let plain = kubelet_command("NAME");
    let expected =
        names.iter().flat_map(|name| plain.split(' ').map(move |word| word.replace("=NAME", &format!("={name}"))));
    assert_eq!(printed.split_terminator('\0').collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn any_text_comes_back_from_a_hosts_json_as_it_went_in() {
    let sent = json!({"texts": examples(200, text(40)).into_iter().chain([AWKWARD.into()]).collect::<Vec<_>>()});
    let script = "Write-Text copy (ConvertTo-Json -InputObject (Read-Json sent))
        [Console]::OpenStandardOutput().Write([Text.Encoding]::UTF8.GetBytes((Read-Text copy)))";
    assert_eq!(serde_json::from_str::<Value>(&run(script, &[("sent", sent.to_string())])).unwrap(), sent);
}

#[test]
fn a_file_that_a_full_disk_has_cut_short_is_not_quoted() {
    let cut_short = r#"{"logins": {"hunter2": "hunter2"#;
    let said =
        run("try { Read-Json secrets.json } catch { $_.Exception.Message }", &[("secrets.json", cut_short.into())]);
    assert_eq!(said.trim(), "secrets.json is damaged. Check the host's disk.");
}
