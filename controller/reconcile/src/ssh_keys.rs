//! SSH credentials in Secrets: the user's, and the keys that winpool generates for a pool.

use crate::context::Context;
use crate::error::{request_failed, unless_exists};
use crate::objects;
use crate::sources::Sources;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PostParams};
use winpool_api::{WindowsNodePool, keys};
use winpool_model::{Reason, StatusMessage};
use winpool_ssh::{Credential, UserKey};

const KEY_IN_SECRET: &str = "ssh-privatekey";
const PASSWORD_IN_SECRET: &str = "password";

pub async fn credential(context: &Context, namespace: &str, name: &str) -> Result<Credential, StatusMessage> {
    let secret = Sources { context, namespace }.secret(name).await.map_err(|note| match note.reason {
        Reason::SecretNotFound => note.reason.message(format!(
            "The Secret {name} does not exist. Create it: kubectl -n {namespace} create secret generic {name} \
             --from-file={KEY_IN_SECRET}=FILE"
        )),
        _ => note,
    })?;
    let invalid = |fault| Reason::InvalidSecret.message(format!("The key in the Secret {name} {fault}."));
    match secret.entries.get(KEY_IN_SECRET) {
        Some(bytes) => UserKey::parse(bytes).map(Credential::Key).map_err(invalid),
        None if secret.entries.contains_key(PASSWORD_IN_SECRET) => {
            Ok(Credential::Password(secret.line(PASSWORD_IN_SECRET)?.into()))
        }
        None => Err(no_key(name)),
    }
}

pub async fn read(context: &Context, namespace: &str, name: &str) -> Result<UserKey, StatusMessage> {
    match credential(context, namespace, name).await? {
        Credential::Key(key) => Ok(key),
        Credential::Password(_) => Err(no_key(name)),
    }
}

fn no_key(name: &str) -> StatusMessage {
    Reason::InvalidSecret
        .message(format!("The Secret {name} has no entry {KEY_IN_SECRET}. Put the private key under that name."))
}

pub fn generated_name(pool: &WindowsNodePool) -> String {
    format!("{}-winpool-ssh", pool.name_any())
}

fn new_key() -> Result<String, StatusMessage> {
    UserKey::generate().ok_or_else(|| Reason::RequestFailed.message("The system gave no random bytes."))
}

/// Like the one that `generate` would store.
pub fn throwaway() -> Result<UserKey, StatusMessage> {
    UserKey::parse(new_key()?.as_bytes()).map_err(|fault| Reason::RequestFailed.message(format!("A new key {fault}.")))
}

/// It has no owner reference, which a restore would break.
pub async fn generate(context: &Context, pool: &WindowsNodePool) -> Result<(), StatusMessage> {
    let key = new_key()?;
    let labels = [(keys::POOL_LABEL.into(), pool.name_any())].into();
    let secret = Secret {
        metadata: ObjectMeta { name: Some(generated_name(pool)), labels: Some(labels), ..Default::default() },
        type_: Some("kubernetes.io/ssh-auth".into()),
        string_data: Some([(KEY_IN_SECRET.into(), key)].into()),
        ..Default::default()
    };
    let created = context.api_beside(pool).create(&PostParams::default(), &secret).await;
    unless_exists(created).map_err(|error| request_failed(&error))
}

/// A Secret of that name that the user made stays.
pub async fn delete_generated(context: &Context, pool: &WindowsNodePool) -> kube::Result<()> {
    let api = context.api_beside::<Secret>(pool);
    match api.get_opt(&generated_name(pool)).await? {
        Some(secret) if secret.labels().get(keys::POOL_LABEL) == Some(&pool.name_any()) => {
            objects::delete(&api, &secret).await
        }
        _ => Ok(()),
    }
}
