//! Renders what a host is to run as data, and holds the one script that makes a host run it. No I/O.

pub mod call;
mod cloud;
mod containerd;
mod exporter;
mod first_boot;
mod kubelet;
mod layout;
mod live;
pub mod logs;
mod mirrors;
mod network;
mod render;
mod report;
pub mod state;

pub use containerd::DEFAULT_SANDBOX_IMAGE;
pub use first_boot::{WinHttpProxy, first_boot, with_host_key};
pub use live::LiveConfig;
pub use render::Blueprint;

/// One file, so that a call uploads little and a host never has parts of two versions.
pub const SCRIPT: &str = concat!(
    include_str!("../powershell/files.ps1"),
    include_str!("../powershell/system.ps1"),
    include_str!("../powershell/acl.ps1"),
    include_str!("../powershell/firewall.ps1"),
    include_str!("../powershell/hns.ps1"),
    include_str!("../powershell/routing.ps1"),
    include_str!("../powershell/services.ps1"),
    include_str!("../powershell/record.ps1"),
    include_str!("../powershell/programs.ps1"),
    include_str!("../powershell/folders.ps1"),
    include_str!("../powershell/setup.ps1"),
    include_str!("../powershell/scripts.ps1"),
    include_str!("../powershell/restart.ps1"),
    include_str!("../powershell/upkeep.ps1"),
    include_str!("../powershell/live.ps1"),
    include_str!("../powershell/images.ps1"),
    include_str!("../powershell/updates.ps1"),
    include_str!("../powershell/converge.ps1"),
    include_str!("../powershell/remove.ps1"),
    include_str!("../powershell/keys.ps1"),
    include_str!("../powershell/verbs.ps1"),
    include_str!("../powershell/main.ps1"),
);
