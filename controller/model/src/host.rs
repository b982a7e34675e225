//! How hosts are logged in to.

use crate::facts::{Jump, Login};
use kube::ResourceExt;
use winpool_api::{WindowsCluster, WindowsHost, keys};

pub fn login(host: &WindowsHost) -> Login {
    Login {
        address: host.spec.address.0.clone(),
        port: host.spec.port,
        user: host.spec.user.trim().into(),
        secret: host.login_secret().clone(),
        host_key: host.pinned_key().map(String::from),
        jump: None,
    }
}

pub fn jump(settings: &WindowsCluster) -> Option<Jump> {
    let host = settings.spec.ssh.as_ref()?.jump_host.as_ref()?;
    let given = host.host_key.as_ref().filter(|key| !key.trim().is_empty());
    let login = Login {
        address: host.address.0.clone(),
        port: host.port,
        user: host.user.trim().into(),
        secret: host.credentials_secret.name.0.clone(),
        host_key: given.or(settings.annotations().get(keys::HOST_KEY)).cloned(),
        jump: None,
    };
    Some(Jump { cluster: settings.name_any(), login })
}
