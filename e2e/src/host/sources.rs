//! Holds the stand-in to `windows/sources.yaml`: whatever it models names an upstream source, or says `unconfirmed`.

use super::{faults, quirks};
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 4] = ["windows", "src/host", "src/host/shell", "src/programs"];
/// A function that has one of these refuses something, and so makes a claim about the real thing.
const REFUSALS: [&str; 3] = ["ensure!(", "bail!(", "throw "];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sources {
    commands: Vec<Commands>,
    files: BTreeMap<String, File>,
}

#[derive(Deserialize)]
struct Commands {
    names: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    behaviours: Vec<Behaviour>,
    /// The functions that serve the lab itself, and model nothing.
    #[serde(default)]
    plumbing: Vec<String>,
}

#[derive(Deserialize)]
struct Behaviour {
    r#in: Vec<String>,
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_crate(path)).unwrap()
}

fn sources() -> Sources {
    serde_saphyr::from_str(&read("windows/sources.yaml")).unwrap()
}

/// The text of each file of the stand-in, by its path in this crate.
fn stand_in() -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for folder in FOLDERS {
        for entry in in_crate(folder).read_dir().unwrap() {
            let path = format!("{folder}/{}", entry.unwrap().file_name().display());
            if [".rs", ".ps1", ".psm1"].iter().any(|ending| path.ends_with(ending)) && !file!().ends_with(&path) {
                files.insert(path.clone(), read(&path));
            }
        }
    }
    files
}

/// The name of the function or PowerShell class that this line begins.
fn defined_name(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace().skip_while(|word| word.starts_with("pub") || *word == "async");
    words.next().filter(|keyword| ["fn", "function", "class"].contains(keyword))?;
    words.next()?.split(['(', '<']).next()
}

/// Whether each function refuses something. Code before the first one goes by the name `main`.
fn functions(text: &str) -> BTreeMap<&str, bool> {
    let mut functions = BTreeMap::new();
    let mut current = "main";
    for line in text.lines().take_while(|line| *line != "mod tests {") {
        current = defined_name(line).unwrap_or(current);
        *functions.entry(current).or_default() |= REFUSALS.iter().any(|refusal| line.contains(refusal));
    }
    functions
}

fn is_source(source: &str) -> bool {
    let is_repository_path =
        matches!(source.split(' ').collect::<Vec<_>>()[..], [repository, _] if repository.contains('/'));
    source == "unconfirmed" || source.starts_with("https://") || is_repository_path
}

/// Every entry of a data file that says what it models, and has no proper source.
fn without_source(value: &Value) -> Vec<&Value> {
    let is_entry = ["description", "message", "does", "names", "in"].iter().any(|field| value.get(field).is_some());
    match value {
        _ if is_entry && !value["source"].as_str().is_some_and(is_source) => vec![value],
        Value::Array(items) => items.iter().flat_map(without_source).collect(),
        Value::Object(fields) => fields.values().flat_map(without_source).collect(),
        _ => vec![],
    }
}

#[test]
fn every_behaviour_quirk_and_fault_has_a_source() {
    for text in [&read("windows/sources.yaml"), quirks::TEXT, faults::TEXT] {
        let data: Value = serde_saphyr::from_str(text).unwrap();
        assert_eq!(without_source(&data), Vec::<&Value>::new());
    }
    let sample = serde_json::json!({"a": [{"does": "x"}, {"does": "x", "source": "the docs"}, {"does": "x", "source": "a/b c"}]});
    assert_eq!(without_source(&sample).len(), 2);
}

#[test]
fn every_modelled_command_has_a_source() {
    let Sources { commands, files } = sources();
    let named: BTreeSet<_> = commands.iter().flat_map(|group| &group.names).map(String::as_str).collect();
    let mut texts = stand_in();
    texts.insert("wine/Missing.psm1".into(), read("wine/Missing.psm1"));
    let mut modelled = BTreeSet::new();
    for (path, text) in &texts {
        let is_plumbing = |name: &&str| files.get(path).is_some_and(|file| file.plumbing.iter().any(|own| own == name));
        let defined = text.lines().filter(|line| line.starts_with("function ")).filter_map(defined_name);
        modelled.extend(defined.filter(|name| !is_plumbing(name)));
    }
    let unmatched: Vec<_> = modelled.symmetric_difference(&named).collect();
    assert!(unmatched.is_empty(), "{unmatched:?} must be both in the stand-in and in windows/sources.yaml");
}

#[test]
fn every_file_and_every_function_that_refuses_something_has_a_source() {
    let (listed, texts) = (sources().files, stand_in());
    assert_eq!(Vec::from_iter(listed.keys()), Vec::from_iter(texts.keys()), "windows/sources.yaml lists every file");
    let mut problems = Vec::new();
    for (path, file) in &listed {
        let behaviours = file.behaviours.iter().flat_map(|behaviour| &behaviour.r#in);
        let named: BTreeSet<_> = behaviours.chain(&file.plumbing).map(String::as_str).collect();
        let functions = functions(&texts[path]);
        for (name, refuses) in &functions {
            if *refuses && !named.contains(name) {
                problems.push(format!("{name} in {path} has no source"));
            }
        }
        for name in named.iter().filter(|name| !functions.contains_key(*name)) {
            problems.push(format!("{path} has no function {name}"));
        }
    }
    assert_eq!(problems, [""; 0]);
}
