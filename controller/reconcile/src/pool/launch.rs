//! Works out how a pool's VMs are to be launched, or the first thing that stands in the way.

use crate::context::{Context, Role};
use crate::error::Error;
use crate::objects::Key;
use crate::ssh_keys;
use std::sync::Arc;
use winpool_api::launch::{Launch, Template};
use winpool_api::state::PoolState;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_model::hosted::HostedCluster;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::{schedule, template};
use winpool_provider::ProvisionRequest;
use winpool_ssh::UserKey;
use winpool_windows::WinHttpProxy;

/// `None` on a platform whose machines exist beforehand.
pub async fn resolve(
    context: &Context,
    pool: &WindowsNodePool,
    state: &PoolState,
    machines: &[Arc<WindowsMachine>],
    hosted: &HostedCluster,
    version: &str,
    proxy: Option<WinHttpProxy>,
) -> Result<Option<Launch>, StatusMessage> {
    let (spec, namespace) = (&pool.spec, Key::of(pool).namespace);
    let Some(factory) = context.provider(spec.platform.kind)?.factory() else { return Ok(None) };
    let wish = ProvisionRequest { namespace: &namespace, pool: spec, hosted };
    let (site, tags) = factory.site(&wish)?;
    let pin = template::pin(spec, version, pool.retry());
    let current = async || {
        let found = context.metrics.provider_call(spec.platform.kind, "resolve", factory.resolve(&wish, &site)).await;
        let found = found.map_err(|error| Error::from(error).note())?;
        Ok::<_, StatusMessage>(Template { settings: template::settings(spec), pin: pin.clone(), ..found })
    };
    let template = match state.template.clone().filter(|kept| kept.pin == pin) {
        Some(kept) if spec.follows_images() => newest(context, pool, kept, current()).await,
        Some(kept) => kept,
        None => current().await?,
    };
    let (user, port) = (template::user(spec), template::port(spec));
    let (key_secret, key) = key(context, pool, state, machines).await?;
    Ok(Some(Launch {
        first_boot: Some(winpool_windows::first_boot(
            spec.platform.kind,
            &user,
            port,
            &key.public_line(),
            proxy.as_ref(),
        )),
        owner: template::owner(&namespace, &hosted.spec.infra_id),
        site,
        template,
        tags,
        user,
        port,
        key_secret,
        public_key: key.public_line(),
        ..Default::default()
    }))
}

/// Looks once in each round of patching. While that fails, the pool goes on with what it has.
async fn newest(
    context: &Context,
    pool: &WindowsNodePool,
    kept: Template,
    current: impl Future<Output = Result<Template, StatusMessage>>,
) -> Template {
    let (key, round) = (Key::of(pool), schedule::round(pool, jiff::Timestamp::now()));
    let known = context
        .newest_templates
        .lock()
        .get(&key)
        .filter(|(its, found)| *its == round && found.pin == kept.pin)
        .cloned();
    let found = match known {
        Some((_, found)) => Ok(found),
        None => current
            .await
            .inspect(|found| drop(context.newest_templates.lock().insert(key.clone(), (round, found.clone())))),
    };
    found
        .inspect_err(|why| tracing::warn!(key.namespace, key.name, "no newer image can be looked for: {why}"))
        .unwrap_or(kept)
}

/// A key that VMs have is never made anew, since it may be on its way back from a backup.
async fn key(
    context: &Context,
    pool: &WindowsNodePool,
    state: &PoolState,
    machines: &[Arc<WindowsMachine>],
) -> Result<(String, UserKey), StatusMessage> {
    let (given, namespace) = (template::given_key_secret(&pool.spec), Key::of(pool).namespace);
    let name = given.clone().unwrap_or_else(|| ssh_keys::generated_name(pool));
    let is_in_use = state.held_secrets.contains(&name) || super::hold::needed(machines).contains(&name);
    match ssh_keys::read(context, &namespace, &name).await {
        Err(missing) if missing.reason == Reason::SecretNotFound && given.is_none() && !is_in_use => {
            if context.role == Role::Onlooker {
                return Ok((name, ssh_keys::throwaway()?));
            }
            ssh_keys::generate(context, pool).await?;
            ssh_keys::read(context, &namespace, &name).await
        }
        found => found,
    }
    .map(|key| (name, key))
}
