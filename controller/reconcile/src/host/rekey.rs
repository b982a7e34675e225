//! Moves a host from the Secret in use to the one in its spec.

use crate::context::Context;
use crate::link::{Link, Request};
use crate::objects::{self, Key};
use crate::ssh_keys;
use crate::visit::Errand;
use serde_json::json;
use std::sync::Arc;
use winpool_api::{WindowsHost, keys};
use winpool_model::facts::{Login, Verb};
use winpool_model::{Reason, StatusMessage};
use winpool_plan::host::{rekey, rekeying};
use winpool_ssh::Credential;
use winpool_windows::call::Call;

/// Why the spec's Secret is not in use yet, unless it is.
pub async fn advance(
    context: &Arc<Context>,
    host: &WindowsHost,
    old_link: &Arc<Link>,
    premise: String,
) -> kube::Result<Option<StatusMessage>> {
    let (key, old, new) = (Key::of(host), host.login_secret(), &host.spec.credentials_secret.name.0);
    if old == new {
        context.proving_links.lock().remove(&key);
        return Ok(None);
    }
    let new_link = Link::of(&context.proving_links, key.clone(), premise);
    let (old_seen, new_seen) = (old_link.seen(), new_link.seen());
    let steps = rekey(&old_seen.last_call, &new_seen.last_call, jiff::Timestamp::now());
    if steps.is_done {
        objects::patch(
            &context.api_beside(host),
            host,
            json!({"metadata": {"annotations": {keys::LOGIN_SECRET: new}}}),
        )
        .await?;
        return Ok(None);
    }
    for (is_due, link, seen, secret) in
        [(steps.install, old_link, &old_seen, old), (steps.prove, &new_link, &new_seen, new)]
    {
        let prepare = authorization(context.clone(), Key::beside(host, new), (secret == new).then(|| old.clone()));
        let (login, namespace, key) =
            (Login { secret: secret.clone(), ..winpool_model::host::login(host) }, key.namespace.clone(), key.clone());
        if is_due {
            link.start(context, Request { verb: Verb::Authorize, seen, namespace, login, prepare }, move |context| {
                context.queues.hosts.wake(&key)
            });
        }
    }
    Ok(Some(rekeying(old, &new_seen.last_call)))
}

async fn authorization(context: Arc<Context>, new: Key, to_drop: Option<String>) -> Result<Errand, StatusMessage> {
    let mut call = Call::new(Verb::Authorize, String::new());
    if let Credential::Key(key) = ssh_keys::credential(&context, &new.namespace, &new.name).await? {
        call.arguments.new_key = Some(key.public_line());
    }
    if let Some(old) = to_drop {
        // An old Secret that is gone, or holds a password, names no key to drop.
        let old_key = match ssh_keys::read(&context, &new.namespace, &old).await {
            Err(note) if note.reason == Reason::RequestFailed => return Err(note),
            read => read.ok().map(|key| key.public_line()),
        };
        call.arguments.old_key = old_key.filter(|old| Some(old) != call.arguments.new_key.as_ref());
    }
    Ok(call.into())
}
