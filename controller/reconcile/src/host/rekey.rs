//! Moves a host from the Secret in use to the one in its spec.

use super::act::start_call;
use crate::error::Error;
use crate::records;
use crate::services::Services;
use futures::FutureExt;
use kube::ResourceExt;
use std::sync::Arc;
use winpool_host::{HostClient, HostRequest};
use winpool_model::facts::{Login, Verb};
use winpool_model::host::Host;
use winpool_model::{Reason, StatusMessage};
use winpool_observe::{Sources, credentials};
use winpool_plan::host::{rekey, rekeying};
use winpool_plan::record::RecordStep;
use winpool_ssh::Credential;
use winpool_windows::call::Call;

/// Why the spec's Secret is not in use yet, unless it now is. Each client logs in with one of the two Secrets.
pub async fn advance(
    services: &Arc<Services>,
    host: &Host,
    old_client: &Arc<HostClient>,
    new_client: &Arc<HostClient>,
) -> Result<Option<StatusMessage>, Error> {
    let (old, new) = (host.login_secret(), &host.spec.credentials_secret.name.0);
    let (old_seen, new_seen) = (old_client.seen(), new_client.seen());
    let steps = rekey(&old_seen.last_call, &new_seen.last_call, services.now());
    if steps.is_done {
        let proven = host.edited(|state| state.login_secret = Some(new.clone()));
        return records::act(&services.writer, host, RecordStep::Save(proven)).await.map(|_| None);
    }
    let sources = services.observer.sources(&host.namespace().unwrap_or_default());
    if steps.install {
        let prepare = authorization(sources.clone(), new.clone(), None).boxed();
        start_call(services, host, old_client, &old_seen, host.login(), Verb::Authorize, prepare);
    }
    if steps.prove {
        let prepare = authorization(sources, new.clone(), Some(old.clone())).boxed();
        start_call(
            services,
            host,
            new_client,
            &new_seen,
            Login { secret: new.clone(), ..host.login() },
            Verb::Authorize,
            prepare,
        );
    }
    Ok(Some(rekeying(old, &new_seen.last_call)))
}

async fn authorization(
    sources: Sources,
    new_secret: String,
    secret_to_drop: Option<String>,
) -> Result<HostRequest, StatusMessage> {
    let mut call = Call::new(Verb::Authorize, String::new());
    if let Credential::Key(key) = credentials::credential(&sources, &new_secret).await? {
        call.arguments.new_key = Some(key.public_line());
    }
    if let Some(old) = secret_to_drop {
        // An old Secret that is gone, or holds a password, names no key to drop.
        let old_key = match credentials::public_key(&sources, &old).await {
            Err(why) if why.reason == Reason::RequestFailed => return Err(why),
            read => read.ok(),
        };
        call.arguments.old_key = old_key.filter(|old| Some(old) != call.arguments.new_key.as_ref());
    }
    Ok(call.into())
}
