//! The shape of the source: imports run one way between a crate's modules, and between the layers of crates.

#![expect(clippy::unwrap_used)]

use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// A path in Rust, by its segments. A module's path leaves out `crate`.
type Segments = Vec<String>;

/// One module's own code, without its tests.
#[derive(Default)]
struct Module {
    /// The paths of its `use` items, by the names that they bring in.
    imports: BTreeMap<String, Segments>,
    /// Every path in it, as it is written.
    paths: Vec<Segments>,
    children: Vec<syn::ItemMod>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Module {
    fn add_imports(&mut self, prefix: &[String], tree: &UseTree) {
        let path_to = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(inner) => return self.add_imports(&path_to(&inner.ident), &inner.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_imports(prefix, tree)),
            UseTree::Glob(_) => return self.paths.push(prefix.into()),
            UseTree::Name(name) if name.ident == "self" => (prefix.last().unwrap().clone(), prefix.into()),
            UseTree::Name(name) => (name.ident.to_string(), path_to(&name.ident)),
            UseTree::Rename(renamed) => (renamed.rename.to_string(), path_to(&renamed.ident)),
        };
        self.paths.push(path.clone());
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, child: &syn::ItemMod) {
        if !is_for_tests(&child.attrs) {
            self.children.push(child.clone());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_imports(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is local, or else its import has been counted.
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// A macro's arguments are only tokens to the parser.
    fn visit_macro(&mut self, call: &syn::Macro) {
        static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(crate|super)(\s*::\s*\w+)+").unwrap());
        let tokens = call.tokens.to_string();
        for path in PATH.find_iter(&tokens) {
            self.paths.push(path.as_str().split("::").map(|segment| segment.trim().into()).collect());
        }
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

fn items_of(files: [PathBuf; 2]) -> Vec<Item> {
    let text = files.iter().find_map(|file| fs::read_to_string(file).ok());
    syn::parse_file(&text.unwrap()).unwrap().items
}

impl Crate {
    fn read(source: &Path) -> Self {
        let mut all = Self::default();
        all.add(vec![], &items_of([source.join("lib.rs"), source.join("main.rs")]), source);
        all
    }

    fn add(&mut self, path: Segments, items: &[Item], folder: &Path) {
        let mut module = Module::default();
        items.iter().for_each(|item| module.visit_item(item));
        for child in std::mem::take(&mut module.children) {
            let name = child.ident.to_string();
            let folder = folder.join(&name);
            let items = match child.content {
                Some((_, inline)) => inline,
                None => items_of([folder.with_extension("rs"), folder.join("mod.rs")]),
            };
            self.add([&path[..], &[name]].concat(), &items, &folder);
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` names in the module `from`. It follows re-exports, so that none hides a ring.
    /// What is another crate's stays at `from`, or at the module that re-exports it.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return from.into() };
        let child = [from, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].imports.get(first) {
                Some(import) if import[0] != *first => self.resolve(from, &[import, rest].concat()),
                _ => from.into(),
            },
        }
    }

    /// The imports between sibling modules that are part of a ring. A module's imports include its children's.
    fn rings(&self) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (from, module) in &self.0 {
            for to in module.paths.iter().map(|path| self.resolve(from, path)) {
                if let Some(depth) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    edges.insert((from[..=depth].join("::"), to[..=depth].join("::")));
                }
            }
        }
        let in_ring = edges.iter().filter(|(from, to)| reachable(&edges, to).contains(from));
        in_ring.map(|(from, to)| format!("{from} -> {to}")).collect()
    }
}

fn reachable(edges: &BTreeSet<(String, String)>, start: &str) -> BTreeSet<String> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(current) = pending.pop() {
        for (_, to) in edges.iter().filter(|(from, _)| from == current) {
            if reached.insert(to.clone()) {
                pending.push(to);
            }
        }
    }
    reached
}

fn product_crates() -> Vec<PathBuf> {
    let own = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap());
    let root = own.ancestors().nth(2).unwrap();
    let entries =
        ["controller", "cloud-providers"].into_iter().flat_map(|folder| root.join(folder).read_dir().unwrap());
    entries.map(|entry| entry.unwrap().path()).filter(|folder| folder.join("Cargo.toml").exists()).collect()
}

#[test]
fn no_sibling_modules_import_each_other_in_a_ring() {
    let mut rings = Vec::new();
    for folder in product_crates() {
        let name = folder.file_name().unwrap().display();
        rings.extend(Crate::read(&folder.join("src")).rings().iter().map(|import| format!("{name}: {import}")));
    }
    assert!(rings.is_empty(), "Move what these modules share to one of its own:\n{}", rings.join("\n"));
}

#[test]
fn a_ring_is_found_through_a_re_export_a_child_and_a_macro_but_not_through_tests() {
    let source = "
        pub use b::B;
        mod a { use crate::B; }
        mod b { mod inner { fn f() { dbg!(crate::c::C); } } }
        mod c { fn f() { super::a::f() } }
        mod d { use crate::e::{self, E}; }
        mod e { #[cfg(test)] mod tests { use crate::d::D; } }";
    let mut sample = Crate::default();
    sample.add(vec![], &syn::parse_file(source).unwrap().items, Path::new(""));
    assert_eq!(sample.rings(), ["a -> b", "b -> c", "c -> a"]);
}

#[test]
fn the_crates_that_only_read_have_no_client_that_writes_and_the_runtime_knows_no_winpool_type() {
    let mut edges = BTreeSet::new();
    for folder in product_crates() {
        let manifest: toml::Table = fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
        let name = manifest["package"]["name"].as_str().unwrap();
        let dependencies = manifest.get("dependencies").and_then(toml::Value::as_table);
        edges.extend(dependencies.into_iter().flatten().map(|(dependency, _)| (name.into(), dependency.clone())));
    }
    for name in ["winpool-observe", "winpool-inspect"] {
        assert!(!edges.contains(&(name.into(), "kube".into())), "{name} could make a client of its own");
        let all = reachable(&edges, name);
        assert!(all.contains("winpool-plan"), "{name} was not read");
        assert!(!all.contains("winpool-reconcile") && !all.contains("winpool-host"), "{name} depends on {all:?}");
    }
    let of_runtime = reachable(&edges, "winpool-runtime");
    assert!(
        of_runtime.contains("kube") && !of_runtime.iter().any(|name| name.starts_with("winpool")),
        "{of_runtime:?}"
    );
}
