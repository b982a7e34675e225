//! Windows' features, and the servicing that finishes them and the updates after a boot.

use super::faults::FAULTS;
use super::updates;
use super::windows::{CONTAINERS, Stored, Windows};
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use std::time::Duration;

pub const LOGON_KEY: &str = r"HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\AutoLogonChecked";
const FEATURES: [&str; 6] =
    [CONTAINERS, "Hyper-V", "RemoteAccess", "RSAT-RemoteAccess-PowerShell", "Routing", "Web-Server"];
const PENDING: &str = "InstallPending";
/// The calls whose answers change once servicing has ended.
pub const QUERIES: [&str; 3] = ["Get-WindowsFeature", "Get-RebootRequired", "Test-Path"];
/// How long servicing lasts from the first of those calls, so that every script meets it, however slowly PowerShell runs.
const DURATION: Duration = Duration::from_secs(2);
const LONGEST_WAIT_FOR_A_SCRIPT: Duration = Duration::from_secs(20);

pub fn has_work(stored: &Stored) -> bool {
    stored.features.values().any(|state| state == PENDING) || updates::awaits_reboot(stored)
}

/// Ends the servicing after a boot. sshd and the task scheduler run all the while.
pub async fn finish(windows: &Windows) -> Result<()> {
    if !windows.is_servicing() {
        return Ok(());
    }
    let _ = tokio::time::timeout(LONGEST_WAIT_FOR_A_SCRIPT, windows.servicing_queried.notified()).await;
    tokio::time::sleep(DURATION).await;
    windows.store(|stored| {
        updates::complete(stored);
        if !windows.host.traits.features_stay_pending {
            stored.features.values_mut().for_each(|state| *state = "Installed".into());
        }
        Ok(())
    })?;
    windows.volatile.lock().is_servicing = false;
    windows.log("servicing has ended");
    Ok(())
}

impl Windows {
    pub fn is_servicing(&self) -> bool {
        self.volatile.lock().is_servicing
    }

    pub fn begin_restart(&self) -> Result<()> {
        if self.is_servicing() {
            self.report_violation(&FAULTS.violations.restart_during_servicing, None);
            bail!("Windows is working on updates.");
        }
        ensure!(!std::mem::replace(&mut self.volatile.lock().is_restarting, true), "A system shutdown is in progress.");
        self.restart.notify_one();
        Ok(())
    }

    pub fn feature_state(&self, name: &str) -> Result<String> {
        ensure!(
            FEATURES.contains(&name) && !self.host.traits.is_desktop(),
            "The role, role service, or feature name is not valid: '{name}'."
        );
        Ok(self.read(|stored| stored.features.get(name).cloned()).unwrap_or("Available".into()))
    }

    pub fn install_feature(&self, name: &str) -> Result<Value> {
        if self.feature_state(name)? == "Installed" {
            return Ok(json!({"Success": true, "RestartNeeded": "No", "ExitCode": "NoChangeNeeded"}));
        }
        if self.read(|stored| stored.boots) <= self.host.traits.pending_restarts {
            let message = "The request to add or remove features on the specified server failed. The operation cannot be \
                           completed, because the server that you specified requires a restart.";
            return Ok(json!({"ErrorId": "DISMAPI_Error__Failed_Reboot_Required", "Message": message}));
        }
        self.store(|stored| Ok(stored.features.insert(name.into(), PENDING.into())))?;
        Ok(json!({"Success": true, "RestartNeeded": "Yes", "ExitCode": "SuccessRestartRequired"}))
    }
}
