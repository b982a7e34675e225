//! Runs the host script's unit tests with pwsh. Each file of `powershell/` has one of the same name here.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use winpool_windows::SCRIPT;

/// These are uploaded by themselves, and are no part of [`SCRIPT`].
const STANDALONE: [&str; 2] = ["first-boot.ps1", "logs.ps1"];

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_below(&path));
        } else {
            files.push(path);
        }
    }
    files
}

#[test]
fn every_file_of_the_script_is_shipped_and_has_unit_tests() {
    let sources = in_crate("powershell");
    for file in files_below(&sources) {
        let name = file.strip_prefix(&sources).unwrap();
        let is_standalone = STANDALONE.iter().any(|standalone| name == Path::new(standalone));
        let is_joined = SCRIPT.contains(&fs::read_to_string(&file).unwrap());
        assert!(is_standalone || is_joined, "{} is missing from SCRIPT", name.display());
        let tests = in_crate("tests/script").join(name).with_extension("Tests.ps1");
        let has_tests = fs::read_to_string(&tests).is_ok_and(|text| text.contains("\nIt '"));
        assert!(has_tests, "{} has no test", tests.display());
    }
}

/// All run in one process, since PowerShell's start takes longer than any file's tests.
#[test]
fn the_scripts_unit_tests_pass() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("winpool.ps1");
    fs::write(&script, SCRIPT).unwrap();
    let mut pwsh = Command::new("pwsh");
    pwsh.env("HOME", folder.path()).env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("POWERSHELL_UPDATECHECK", "Off");
    pwsh.args(["-NoProfile", "-NonInteractive", "-File"]).arg(in_crate("tests/script/run.ps1")).arg(script);
    let output = pwsh.output().expect("pwsh is on the PATH, as under hack/test");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
}
