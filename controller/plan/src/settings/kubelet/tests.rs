//! The messages, and what no Linux kubelet can confirm. The scenarios in `kubelets` hold the rest to real kubelets.

use super::merged::field_at;
use super::rules::{Demand, RULES};
use super::*;
use serde_json::json;

fn verdict(minor: u32, overrides: &Value) -> Result<(), String> {
    check(&crate::samples::parse(json!({"kubelet": overrides})), minor).map_err(|why| why.message)
}

#[track_caller]
fn refuses(minor: u32, overrides: Value, words: &str) {
    let message = verdict(minor, &overrides).expect_err(&overrides.to_string());
    assert!(message.contains(words), "{overrides}: {message}");
}

#[track_caller]
fn takes(minor: u32, overrides: Value) {
    assert_eq!(verdict(minor, &overrides), Ok(()));
}

#[test]
fn winpools_own_settings_suit_every_minor() {
    for minor in 29..=NEWEST_MINOR + 4 {
        takes(minor, json!({}));
        let mut own = winpool_model::kubelet::kubelet_settings(minor);
        own.as_object_mut().unwrap().retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
        takes(minor, own);
    }
}

#[test]
fn rules_name_only_fields_and_gates_that_exist() {
    for rule in RULES {
        let mut paths = rule.paths.to_vec();
        match rule.demand {
            Demand::Gate(name) => assert!(!matches!(gates::presence(name, 29), gates::Presence::Unknown), "{name}"),
            Demand::Below(other) | Demand::AtMost(other) | Demand::Above(other) => paths.push(other),
            Demand::With(other, _) | Demand::Without(other) => paths.push(other),
            Demand::Never(_) | Demand::Protected | Demand::Computed(_) => {}
        }
        for path in paths {
            assert!(field_at(path).is_some() || OWN_FIELDS.contains(&path), "{path}");
        }
    }
}

#[test]
fn a_refusal_names_the_field_and_the_remedy() {
    for (overrides, words) in [
        (json!({"max-pods": 60}), "Kubernetes 1.33: max-pods is unknown to the kubelet. Did you mean maxPods?"),
        (json!({"MaxPods": 60}), "Did you mean maxPods?"),
        (json!({"maxpods": null}), "Did you mean maxPods?"),
        (json!({"maxPods ": 60}), r#""maxPods " is unknown"#),
        (json!({"--image-gc-high-threshold": 90}), "Did you mean imageGCHighThresholdPercent?"),
        (json!({"kubeletConfig": {"maxPods": 60}}), "Give a field of KubeletConfiguration"),
        (json!({"maxPods": "60"}), "maxPods must be a whole number from 0 to 2147483647. Remove the quotes"),
        (
            json!({"systemReserved": {"cpu": 1}}),
            r#"systemReserved.cpu must be a quantity such as 500m or 2Gi, and not negative. Put it in quotes: "1"."#,
        ),
        (json!({"systemReserved": {"gpu": "1"}}), "Use one of cpu, memory,"),
        (json!({"systemReserved": "cpu=1"}), "systemReserved must be a map"),
        (json!({"clusterDNS": ["172.31.0.10", "dns"]}), "clusterDNS[1] must be an IP address"),
        (json!({"imageMaximumGCAge": "7d"}), "such as 90s, 5m or 48h"),
        (json!({"tlsCurvePreferences": [29]}), "comes with Kubernetes 1.36"),
        (
            json!({"featureGates": {"WindowsHostProcessContainers": true}}),
            "WindowsHostProcessContainers is no feature gate",
        ),
        (json!({"featureGates": {"nodeLogQuery": true}}), "Did you mean NodeLogQuery?"),
        (json!({"featureGates": {"KMSv2": true}}), "featureGates.KMSv2 was removed in Kubernetes 1.32"),
        (json!({"featureGates": {"SidecarContainers": false}}), "is locked to true"),
        (json!({"featureGates": null}), "enableSystemLogQuery (true, set by winpool) needs a feature gate that is off"),
        (
            json!({"imageGCHighThresholdPercent": 70}),
            "imageGCLowThresholdPercent (80, the kubelet's default) must be below",
        ),
        (json!({"cgroupsPerQOS": null}), "Remove its null"),
        (json!({"evictionSoft": {"memory.available": "1Gi"}}), "no grace period for memory.available"),
        (json!({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1}), "It has 2 more"),
    ] {
        refuses(33, overrides, words);
    }
}

#[test]
fn a_message_stays_short_and_on_one_line() {
    let message = verdict(33, &json!({"a\n\u{1b}".repeat(5000): "hunter2", "maxPods": "hunter2"})).unwrap_err();
    assert!(message.len() < 600 && !message.contains(char::is_control) && !message.contains("hunter2"), "{message}");
}

#[test]
fn what_the_kubelet_runs_or_trusts_stays_where_users_cannot_write() {
    for field in ["volumePluginDir", "staticPodPath", "resolvConf"] {
        for open in [
            r"C:\var\lib\kubelet\volume-plugins",
            "/etc/kubernetes/manifests",
            r"C:\winpool\..\Users\Public",
            r"C:\winpool/a/../../tmp",
            r"C:\winpool\.. \tmp",
            r"C:\winpool-plugins\a",
            r"D:\winpool\a",
            r"\\server\winpool\a",
            r"..\..\manifests",
            "C:manifests",
        ] {
            refuses(34, json!({field: open}), &format!(r"{field} must be below C:\winpool"));
        }
        takes(34, json!({field: r"C:\winpool\mine"}));
        takes(34, json!({field: "c:/WinPool/mine/"}));
        takes(34, json!({field: "./beside-the-configuration"}));
    }
    refuses(34, json!({"volumePluginDir": null}), "the kubelet's default) must be below");
    refuses(34, json!({"volumePluginDir": ""}), "not empty");
    refuses(34, json!({"resolvConf": null}), "Remove its null");
    refuses(34, json!({"imageServiceEndpoint": "npipe://./pipe/mine"}), "containerd's pipe");
    refuses(NEWEST_MINOR + 1, json!({"staticPodPath": r"C:\k"}), "must be below");
    takes(34, json!({"staticPodPath": "", "imageServiceEndpoint": "npipe://./pipe/containerd-containerd"}));
}

#[test]
fn what_windows_refuses_or_ignores_is_refused_unless_it_asks_for_nothing() {
    for (overrides, words) in [
        (json!({"cgroupsPerQOS": true}), "needs cgroups"),
        (json!({"cgroupDriver": "systemd"}), "needs cgroups"),
        (json!({"podPidsLimit": 4096}), "needs cgroups"),
        (json!({"singleProcessOOMKill": false}), "not supported on Windows"),
        (json!({"userNamespaces": {}}), "not supported on Windows"),
        (json!({"resolvConf": "Host"}), "as a file's name"),
        (json!({"logging": {"options": {"json": {"splitStream": true}}}}), "is ignored"),
        (json!({"seccompDefault": true}), "no effect on Windows"),
        (json!({"evictionHard": {"nodefs.inodesFree": "5%"}}), "evictionHard.nodefs.inodesFree is not measured"),
        (json!({"memoryManagerPolicy": "Static"}), "one of None, BestEffort"),
        (json!({"cpuManagerPolicy": "static"}), "Set featureGates.WindowsCPUAndMemoryAffinity to true"),
        (json!({"reservedSystemCPUs": "0-1"}), "Set featureGates.WindowsCPUAndMemoryAffinity to true"),
        (json!({"shutdownGracePeriod": "30s"}), "Set featureGates.WindowsGracefulNodeShutdown to true"),
        (json!({"tlsMinVersion": "VersionTLS13", "tlsCipherSuites": ["TLS_RSA_WITH_AES_128_CBC_SHA"]}), "is ignored"),
        (json!({"podLogsDir": r"D:\logs\"}), "a path in ASCII"),
    ] {
        refuses(33, overrides, words);
    }
    refuses(31, json!({"shutdownGracePeriod": "30s"}), "comes with Kubernetes 1.32");
    takes(34, json!({"shutdownGracePeriod": "30s", "podLogsDir": r"D:\logs\pods"}));
    takes(
        33,
        json!({"podPidsLimit": -1, "failSwapOn": false, "protectKernelDefaults": true, "shutdownGracePeriod": "0m"}),
    );
}

#[test]
fn the_memory_manager_needs_the_reserved_memory_shared_out() {
    let with = |amounts: Value, hard: Value| {
        let items = amounts.as_array().unwrap().iter().enumerate();
        let items: Vec<_> =
            items.map(|(node, amount)| json!({"numaNode": node, "limits": {"memory": amount}})).collect();
        json!({
            "featureGates": {"WindowsCPUAndMemoryAffinity": true}, "memoryManagerPolicy": "BestEffort",
            "reservedMemory": items, "evictionHard": hard,
        })
    };
    takes(32, with(json!(["1Gi", 1 << 30]), json!({})));
    takes(32, with(json!(["2Gi", "500Mi"]), json!(null)));
    takes(32, with(json!(["3Gi"]), json!({"memory.available": "5%"})));
    refuses(32, with(json!(["2Gi"]), json!({"memory.available": "1Gi"})), "add up to 3221225472 bytes");
    refuses(32, with(json!([]), json!({})), "needs reservedMemory");
}

#[test]
fn minors_without_a_program_to_try_follow_the_source() {
    let no_shutdown = json!({"featureGates": {"GracefulNodeShutdown": false}});
    takes(34, no_shutdown.clone());
    refuses(35, no_shutdown, "WindowsGracefulNodeShutdown is on, and needs GracefulNodeShutdown");
    takes(35, json!({"crashLoopBackOff": {"maxContainerRestartPeriod": "10s"}, "imageMinimumGCAge": "-1m"}));
    refuses(36, json!({"imageMinimumGCAge": "-1m"}), "must not be negative");
    let short_name = json!({
        "imagePullCredentialsVerificationPolicy": "NeverVerifyAllowlistedImages",
        "preloadedImagesVerificationAllowlist": ["pause"],
    });
    refuses(35, short_name.clone(), "whole names");
    takes(36, short_name);
    takes(36, json!({"featureGates": null, "tlsCurvePreferences": [29, 4588]}));
    refuses(36, json!({"tlsCurvePreferences": [29, 29]}), "each curve once");
    refuses(36, json!({"tlsCurvePreferences": [30]}), "each curve once");
}

#[test]
fn a_minor_beyond_the_data_is_refused_only_what_cannot_have_become_right() {
    let minor = NEWEST_MINOR + 1;
    let unheard_of = json!({"newField": {"a": 1}, "featureGates": {"NewGate": true}, "hairpinMode": "new-mode"});
    assert!(verdict(NEWEST_MINOR, &unheard_of).is_err());
    takes(minor, unheard_of);
    takes(minor, json!({"cpuManagerPolicy": "static"}));
    refuses(minor, json!({"max-pods": 60}), "Did you mean maxPods?");
    refuses(minor, json!({"maxPods": "many"}), "a whole number");
    refuses(minor, json!({"featureGates": {"NewGate": "yes"}}), "true or false");
    refuses(minor, json!({"featureGates": {"KMSv2": true}}), "was removed");
    refuses(minor, json!({"imageGCLowThresholdPercent": 90}), "must be below");
}

#[test]
fn no_text_in_any_field_makes_it_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["", "-", "+", ".", "0", "9", "99999999999999999999", "e", "Ki", "µ", "s", "h", "%", "/", "*", ":", "]", "語"];
    for _ in 0..3000 {
        let text: String = (0..random.usize(..6)).filter_map(|_| random.choice(pieces)).collect();
        let field = random.choice(fields::CONFIGURATION.fields()).unwrap();
        let key = random.choice(field.kind.fields()).map_or(text.as_str(), |inner| inner.name);
        let value = random.choice([json!(text), json!([text]), json!({key: text})]).unwrap();
        if let Err(message) = verdict(random.u32(29..40), &json!({field.name: value})) {
            assert!(message.contains(field.name), "{value}: {message}");
        }
    }
}
