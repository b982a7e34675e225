//! Which of a pool's settings need new machines, and whom its VMs belong to.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use winpool_api::pool::PoolSpec;
use winpool_api::version::WindowsVersion;
use winpool_model::platform::fixed_settings;
use winpool_model::pool::PoolSpecExt;

const DEFAULT_PORT: u16 = 22;

/// Unset fields are left out, so that a field added by a later winpool replaces no machine.
pub(crate) fn digest(mut value: Value) -> String {
    drop_unset(&mut value);
    value.sort_all_objects();
    hex::encode(&Sha256::digest(value.to_string())[..8])
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(drop_unset);
            fields.retain(|_, field| !field.is_null() && *field != json!({}));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

/// Digest of the settings that only a new machine can take.
pub fn settings(pool: &PoolSpec) -> String {
    let windows = pool.windows_version.unwrap_or(WindowsVersion::DEFAULT);
    let ssh = json!([user(pool), port(pool)]);
    digest(json!({"platform": fixed_settings(&pool.platform), "windows": windows, "ssh": ssh}))
}

/// A pool's image stays pinned while this digest stays the same.
pub fn pin(pool: &PoolSpec, version: &str, retry: Option<&str>) -> String {
    digest(json!([settings(pool), version, retry]))
}

/// The value of the VMs' tag winpool-owner. It is derived and not stored, so it is the same after any restore.
pub fn owner(namespace: &str, infra_id: &str) -> String {
    digest(json!([namespace, infra_id]))
}

pub fn user(pool: &PoolSpec) -> String {
    let default = pool.platform_descriptor().default_ssh_user;
    pool.ssh.as_ref().and_then(|ssh| ssh.user.as_ref()).map_or(default, |user| &user.0).into()
}

pub fn port(pool: &PoolSpec) -> u16 {
    pool.ssh.as_ref().and_then(|ssh| ssh.port).unwrap_or(DEFAULT_PORT)
}

pub fn given_key_secret(pool: &PoolSpec) -> Option<String> {
    Some(pool.ssh.as_ref()?.credentials_secret.as_ref()?.name.0.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{merge_into, pool};

    fn after(edit: Value) -> String {
        let mut spec = pool(json!({"platform": {"type": "AWS", "aws": {"instanceType": "m6i.xlarge"}}}));
        merge_into(&mut spec, &edit);
        settings(&spec)
    }

    /// A new value here replaces every VM of everyone who upgrades the controller, or disowns it.
    #[test]
    fn the_digests_of_the_same_inputs_stay() {
        assert_eq!([after(json!({})), owner("clusters", "demo-1")], ["34de8a4775a7b46a", "7a2ba5072cdd5613"]);
    }

    #[test]
    fn only_what_a_running_machine_cannot_take_is_a_new_setting() {
        let aws = |fields: Value| json!({"platform": {"aws": fields}});
        for live in [
            aws(json!({"credentialsSecret": {"name": "other"}, "resourceTags": [{"key": "a"}], "rootVolume": {}})),
            json!({"replicas": 9, "version": "4.21", "windowsVersion": "2022", "ssh": {"port": 22}}),
            json!({"ssh": {"credentialsSecret": {"name": "other"}}}),
        ] {
            assert_eq!(after(live.clone()), after(json!({})), "{live}");
        }
        for fixed in [
            aws(json!({"instanceType": "m6i.large"})),
            aws(json!({"rootVolume": {"size": 200}})),
            json!({"windowsVersion": "2025"}),
            json!({"ssh": {"user": "ops"}}),
        ] {
            assert_ne!(after(fixed.clone()), after(json!({})), "{fixed}");
        }
    }
}
