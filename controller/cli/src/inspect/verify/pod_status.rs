//! What a pod's status shows. Only a container's own state counts, never the pod's phase.

use super::pods::SERVER;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

/// With the kubelet's pauses between them, a Service has had over a minute to reach each node.
const MAX_RESTARTS: i32 = 4;

#[derive(Debug, PartialEq)]
pub enum PodProgress<T> {
    Succeeded(T),
    /// With what is known so far.
    Pending(String),
    Failed(String),
}

impl<T> PodProgress<T> {
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Pending(_))
    }

    pub fn into_result(self) -> Result<T, String> {
        match self {
            Self::Succeeded(found) => Ok(found),
            Self::Pending(why) => Err(format!("no result within the --timeout: {why}")),
            Self::Failed(why) => Err(why),
        }
    }
}

fn container<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == name)
}

/// The server's address, once it runs.
pub fn server(pod: &Pod) -> PodProgress<String> {
    let is_running = container(pod, SERVER).and_then(|found| found.state.as_ref()?.running.as_ref()).is_some();
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.clone()).filter(|_| is_running);
    address.map_or_else(|| unfinished(pod, SERVER), PodProgress::Succeeded)
}

pub fn request(pod: &Pod, check: &str) -> PodProgress<()> {
    let ended = container(pod, check).and_then(|found| found.state.as_ref()?.terminated.as_ref());
    if ended.is_some_and(|ended| ended.exit_code == 0) { PodProgress::Succeeded(()) } else { unfinished(pod, check) }
}

fn unfinished<T>(pod: &Pod, name: &str) -> PodProgress<T> {
    let said = |reason: &Option<String>, message: &Option<String>| {
        Some(message.as_ref().or(reason.as_ref())?.trim().trim_end_matches('.').to_string())
    };
    let (status, own) = (pod.status.clone().unwrap_or_default(), container(pod, name));
    let states = || own.into_iter().flat_map(|own| own.state.iter().chain(&own.last_state));
    let ended = states().find_map(|state| state.terminated.as_ref()).and_then(|it| said(&it.reason, &it.message));
    let waiting = states().find_map(|state| state.waiting.as_ref()).and_then(|it| said(&it.reason, &it.message));
    let unplaced = status.conditions.iter().flatten().find(|it| it.type_ == "PodScheduled" && it.status == "False");
    let of_pod = unplaced.and_then(|it| said(&it.reason, &it.message)).or(said(&status.reason, &status.message));
    let why = ended.or(waiting).or(of_pod).unwrap_or("its kubelet has reported nothing of the container".into());
    let has_failed =
        status.phase.as_deref() == Some("Failed") || own.is_some_and(|own| own.restart_count >= MAX_RESTARTS);
    if has_failed { PodProgress::Failed(why) } else { PodProgress::Pending(why) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn pod(restarts: u8, state: Value, last: Value) -> Pod {
        let own = json!({"name": SERVER, "restartCount": restarts, "state": state, "lastState": last});
        serde_json::from_value(json!({"status": {"phase": "Running", "podIP": "10.0.0.7", "containerStatuses": [own]}}))
            .unwrap()
    }

    #[test]
    fn a_running_pod_proves_nothing_until_its_container_does() {
        let pulling =
            pod(0, json!({"waiting": {"reason": "ErrImagePull", "message": "no match for platform"}}), json!({}));
        assert_eq!(server(&pulling), PodProgress::Pending("no match for platform".into()));
        let running = pod(0, json!({"running": {}}), json!({}));
        assert_eq!(server(&running), PodProgress::Succeeded("10.0.0.7".into()));
        assert!(!request(&running, SERVER).is_final() && request(&running, "other").into_result().is_err());
    }

    #[test]
    fn a_request_may_fail_a_few_times() {
        let failed = json!({"terminated": {"exitCode": 6, "reason": "Error", "message": "curl: (6) no host\r\n"}});
        let pausing = |restarts| pod(restarts, json!({"waiting": {"reason": "CrashLoopBackOff"}}), failed.clone());
        assert_eq!(request(&pausing(1), SERVER), PodProgress::Pending("curl: (6) no host".into()));
        assert_eq!(request(&pausing(4), SERVER), PodProgress::Failed("curl: (6) no host".into()));
        assert_eq!(
            request(&pod(4, json!({"terminated": {"exitCode": 0}}), failed), SERVER),
            PodProgress::Succeeded(())
        );
    }
}
