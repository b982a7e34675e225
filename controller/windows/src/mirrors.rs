//! A cluster's registry mirrors, as containerd's `hosts.toml` files.

use crate::layout;
use std::collections::BTreeMap;
use winpool_model::registries::{NodeMirror, Registries};

pub struct HostsFile {
    pub path: String,
    pub text: String,
}

/// A mirror that containerd cannot take is left out, and the pool's condition `ImageMirrorsApplied` names it.
pub fn files(registries: &Registries) -> impl Iterator<Item = HostsFile> {
    let mut hosts = BTreeMap::<_, toml::Table>::new();
    for entry in &registries.mirrors {
        for mirror in &entry.mirrors {
            let Ok(NodeMirror { registry, host, prefix }) = winpool_model::registries::NodeMirror::new(entry, mirror)
            else {
                continue;
            };
            // As on OpenShift, a mirror serves digests, and only the source resolves tags.
            let mut settings = toml::toml! { capabilities = ["pull"] override_path = true };
            if let Some(login) = registries.logins.of(&mirror.0).map(|login| format!("Basic {}", login.expose())) {
                settings.insert("header".into(), toml::toml! { authorization = login }.into());
            }
            // Names that differ only in case are one folder on Windows.
            let known = hosts.entry(registry.to_ascii_lowercase()).or_default();
            known.insert(format!("https://{host}/v2{prefix}"), settings.into());
        }
    }
    hosts.into_iter().map(|(registry, hosts)| {
        // A folder's name cannot hold a colon.
        let folder = registry.split_once(':').map_or(registry.clone(), |(host, port)| format!("{host}_{port}_"));
        HostsFile {
            path: format!(r"{}\{folder}\hosts.toml", layout::REGISTRIES),
            text: toml::toml! { host = hosts }.to_string(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};
    use winpool_model::registries::Logins;

    #[test]
    fn mirrors_keep_their_order_their_prefix_and_their_login() {
        let sources = json!([
            {"source": "a.io:5000/team/app", "mirrors": ["z.io/copy/team/app", "m.io/renamed", "m.io/team/app"]},
            {"source": "*.b.io", "mirrors": ["m.io"]},
        ]);
        let logins = Logins([("z.io".into(), "bG9naW4=".into())].into());
        let registries = Registries { mirrors: serde_json::from_value(sources).unwrap(), logins, trusted_cas: vec![] };
        let [file] = &files(&registries).collect::<Vec<_>>()[..] else { panic!("not one file") };
        assert_eq!(file.path, r"C:\winpool\registries\a.io_5000_\hosts.toml");
        let hosts = toml::from_str::<Value>(&file.text).unwrap()["host"].take();
        assert_eq!(hosts.as_object().unwrap().keys().collect::<Vec<_>>(), ["https://z.io/v2/copy", "https://m.io/v2"]);
        assert_eq!(hosts["https://z.io/v2/copy"]["header"]["authorization"], "Basic bG9naW4=");
        assert_eq!(hosts["https://m.io/v2"], json!({"capabilities": ["pull"], "override_path": true}));
    }

    #[test]
    fn each_registry_gets_a_folder_that_windows_can_make_and_tell_apart() {
        let names = ["A.io", "a.io", "AUX.io", "com1.io:443", "nul", "nul:5000", "com10.io", "console.io"];
        let sources = json!(names.map(|name| json!({"source": name, "mirrors": ["m.io"]})));
        let registries = Registries { mirrors: serde_json::from_value(sources).unwrap(), ..Default::default() };
        let folders: Vec<_> =
            files(&registries).map(|file| file.path.split('\\').nth(3).unwrap().to_string()).collect();
        assert_eq!(folders, ["a.io", "com10.io", "console.io", "nul_5000_"]);
    }
}
