//! What a value demands of the rest of the configuration, and what Windows has no use for.
//!
//! The facts are from the source of Kubernetes (The Kubernetes Authors, Apache-2.0): `ValidateKubeletConfiguration`, what
//! the kubelet parses as it starts, and the files that only its Windows build has.

use super::NEWEST_MINOR;
use super::computed::{self, ACROSS_CORES, ACROSS_NUMA, BY_CACHE, DISABLED_THRESHOLDS, WHOLE_CORES};
use super::merged::Merged;
use Demand::{Above, AtMost, Below, Computed, Gate, Never, Protected, With, Without};

/// Each of `paths` that is set, and to none of `exceptions`, makes the demand.
pub struct Rule {
    pub paths: &'static [&'static str],
    /// Text as it is, and anything else as JSON.
    pub exceptions: &'static [&'static str],
    pub first_minor: u32,
    pub last_minor: u32,
    pub demand: Demand,
}

pub enum Demand {
    /// None can be met, for this reason.
    Never(&'static str),
    /// This feature gate is on, or has been removed.
    Gate(&'static str),
    Below(&'static str),
    AtMost(&'static str),
    Above(&'static str),
    /// That field has one of these values.
    With(&'static str, &'static [&'static str]),
    /// That field is not set.
    Without(&'static str),
    /// It is a path that no ordinary user can write to.
    Protected,
    /// The function is given the path, and returns the rest of a sentence that begins with it.
    Computed(fn(&Merged, &str) -> Option<String>),
}

const fn rule(paths: &'static [&'static str], demand: Demand) -> Rule {
    Rule { paths, exceptions: &[], first_minor: 0, last_minor: u32::MAX, demand }
}

impl Rule {
    const fn except(self, exceptions: &'static [&'static str]) -> Self {
        Self { exceptions, ..self }
    }

    const fn since(self, first_minor: u32) -> Self {
        Self { first_minor, ..self }
    }

    const fn until(self, last_minor: u32) -> Self {
        Self { last_minor, ..self }
    }
}

const LINUX_ONLY: Demand = Never("has no effect on Windows");
const NO_CGROUPS: Demand = Never("needs cgroups, which Windows lacks");
const AFFINITY: Demand = Gate("WindowsCPUAndMemoryAffinity");
const SHUTDOWN_PERIODS: &[&str] = &["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"];
const SHUTDOWN_STEPS: &[&str] = &["shutdownGracePeriodByPodPriority"];
const ALLOWLIST: &[&str] = &["preloadedImagesVerificationAllowlist"];
const SWAP: &[&str] = &["memorySwap/swapBehavior"];
const UNMEASURED_SIGNALS: &[&str] = &[
    "evictionHard/imagefs.inodesFree",
    "evictionHard/nodefs.inodesFree",
    "evictionHard/pid.available",
    "evictionSoft/imagefs.inodesFree",
    "evictionSoft/nodefs.inodesFree",
    "evictionSoft/pid.available",
];
const DERIVED_SIGNALS: &[&str] = &[
    "evictionHard/containerfs.available",
    "evictionHard/containerfs.inodesFree",
    "evictionSoft/containerfs.available",
    "evictionSoft/containerfs.inodesFree",
];
const LOG_BUFFERS: &[&str] = &["logging/options/json/infoBufferSize", "logging/options/text/infoBufferSize"];
const LOG_SPLITS: &[&str] = &["logging/options/json/splitStream", "logging/options/text/splitStream"];
const BY_SOCKET: &str = "cpuManagerPolicyOptions/align-by-socket";
const STRICT: &str = "cpuManagerPolicyOptions/strict-cpu-reservation";
const CPU_ALPHA: Demand = Gate("CPUManagerPolicyAlphaOptions");
const CPU_BETA: Demand = Gate("CPUManagerPolicyBetaOptions");

/// Only the first rule that a path breaks is told.
pub const RULES: &[Rule] = &[
    // winpool's security. Whoever can write to these runs programs as SYSTEM, or answers for the pods' DNS or images.
    rule(&["volumePluginDir", "staticPodPath", "resolvConf"], Protected),
    rule(&["imageServiceEndpoint"], Computed(computed::other_than_containerd)),
    // What Windows refuses or ignores. The exceptions are the kubelet's defaults, and what asks for nothing.
    rule(&["cgroupsPerQOS", "cgroupRoot", "kubeletCgroups", "systemCgroups"], NO_CGROUPS),
    rule(&["kubeReservedCgroup", "systemReservedCgroup", "kernelMemcgNotification", "qosReserved"], NO_CGROUPS),
    rule(&["enforceNodeAllocatable"], NO_CGROUPS).until(30),
    rule(&["enforceNodeAllocatable"], NO_CGROUPS).except(&[r#"["none"]"#]).since(31),
    rule(&["cgroupDriver"], NO_CGROUPS).except(&["cgroupfs"]),
    rule(&["cpuCFSQuotaPeriod"], NO_CGROUPS).except(&["100ms"]),
    rule(&["memoryThrottlingFactor"], NO_CGROUPS).except(&["0.9"]),
    rule(&["memoryReservationPolicy"], NO_CGROUPS).except(&["None"]),
    rule(&["podPidsLimit"], NO_CGROUPS).except(&["-1"]),
    rule(&["allowedUnsafeSysctls", "seccompDefault"], LINUX_ONLY),
    rule(&["kubeReserved/pid", "systemReserved/pid"], LINUX_ONLY).except(&["0"]),
    rule(&["iptablesDropBit"], LINUX_ONLY).except(&["15"]),
    rule(&["iptablesMasqueradeBit"], LINUX_ONLY).except(&["14"]),
    rule(&["maxOpenFiles"], LINUX_ONLY).except(&["1000000"]),
    rule(&["oomScoreAdj"], LINUX_ONLY).except(&["-999"]),
    rule(SWAP, LINUX_ONLY).until(29),
    rule(SWAP, LINUX_ONLY).except(&["NoSwap"]).since(30),
    rule(SWAP, Gate("NodeSwap")),
    rule(&["resolvConf"], Computed(computed::is_host_keyword)),
    rule(&["runOnce"], Never("would end the kubelet")),
    // Eviction.
    rule(UNMEASURED_SIGNALS, Never("is not measured on Windows")).except(DISABLED_THRESHOLDS),
    rule(DERIVED_SIGNALS, Never("is ignored, since it follows nodefs or imagefs")).except(DISABLED_THRESHOLDS),
    rule(&["evictionSoft"], Computed(computed::lacks_grace_period)),
    // Images.
    rule(&["imageGCLowThresholdPercent"], Below("imageGCHighThresholdPercent")),
    rule(&["imageMaximumGCAge"], Gate("ImageMaximumGCAge")),
    rule(&["imageMaximumGCAge"], Above("imageMinimumGCAge")),
    rule(&["imageMinimumGCAge"], Computed(computed::is_negative)).since(36),
    rule(&["maxParallelImagePulls"], Without("serializeImagePulls")).except(&["1"]),
    rule(&["imagePullCredentialsVerificationPolicy"], Gate("KubeletEnsureSecretPulledImages")),
    rule(ALLOWLIST, Gate("KubeletEnsureSecretPulledImages")),
    rule(ALLOWLIST, With("imagePullCredentialsVerificationPolicy", &["NeverVerifyAllowlistedImages"])),
    rule(ALLOWLIST, Computed(computed::has_short_image_name)).until(35),
    // Shutdown and restarts.
    rule(SHUTDOWN_PERIODS, Gate("WindowsGracefulNodeShutdown")),
    rule(SHUTDOWN_PERIODS, Gate("GracefulNodeShutdown")),
    rule(SHUTDOWN_PERIODS, Without("shutdownGracePeriodByPodPriority")),
    rule(&["shutdownGracePeriodCriticalPods"], AtMost("shutdownGracePeriod")),
    rule(SHUTDOWN_STEPS, Gate("WindowsGracefulNodeShutdown")),
    rule(SHUTDOWN_STEPS, Gate("GracefulNodeShutdownBasedOnPodPriority")),
    rule(&["crashLoopBackOff/maxContainerRestartPeriod"], Gate("KubeletCrashLoopBackOffMax")),
    // The server.
    rule(&["serverTLSBootstrap"], Gate("RotateKubeletServerCertificate")),
    rule(&["tlsCipherSuites"], Computed(computed::unusable_cipher_suites)),
    rule(&["tlsCurvePreferences"], Computed(computed::unusable_curves)),
    rule(&["enableSystemLogQuery"], Gate("NodeLogQuery")),
    rule(&["enableSystemLogQuery"], With("enableSystemLogHandler", &["true"])),
    rule(&["showHiddenMetricsForVersion"], Computed(computed::not_previous_minor)),
    rule(&["tracing"], Gate("KubeletTracing")),
    // Logging.
    rule(&["logging/format"], Gate("LoggingBetaOptions")).except(&["text"]),
    rule(&["logging/format"], Without("logging/vmodule")).except(&["text"]),
    rule(&["logging/vmodule"], Computed(computed::lacks_file_pattern)),
    rule(LOG_BUFFERS, Gate("LoggingAlphaOptions")).except(&["0"]),
    rule(LOG_SPLITS, Never("is ignored, since the kubelet takes it only as a flag")).until(NEWEST_MINOR),
    // The CPU, memory and topology managers, which do nothing on Windows without their gate.
    rule(&["cpuManagerPolicy", "topologyManagerPolicy"], AFFINITY).except(&["none"]),
    // Without the gate, Windows reports no CPUs to choose from, and the kubelet exits.
    rule(&["reservedSystemCPUs"], AFFINITY),
    rule(&["memoryManagerPolicy"], AFFINITY).except(&["None"]),
    rule(&["cpuManagerPolicy"], Computed(computed::lacks_reserved_cpu)).except(&["none"]),
    rule(&["cpuManagerPolicyOptions"], With("cpuManagerPolicy", &["static"])),
    rule(&["cpuManagerPolicyOptions"], Gate("CPUManagerPolicyOptions")),
    rule(&[BY_SOCKET, ACROSS_CORES], CPU_ALPHA),
    rule(&[ACROSS_NUMA, STRICT], CPU_ALPHA).until(32),
    rule(&[BY_CACHE], CPU_ALPHA).until(33),
    rule(&[WHOLE_CORES], CPU_BETA).until(32),
    rule(&[ACROSS_NUMA], CPU_BETA).since(33),
    rule(&[STRICT], CPU_BETA).since(33).until(34),
    rule(&[BY_CACHE], CPU_BETA).since(34).until(35),
    rule(&["cpuManagerPolicyOptions"], Computed(computed::conflicting_cpu_options)),
    rule(&["topologyManagerScope", "topologyManagerPolicyOptions"], With("topologyManagerPolicy", TOPOLOGY_POLICIES))
        .except(&["container"]),
    rule(&["topologyManagerPolicyOptions"], Gate("TopologyManagerPolicyOptions")),
    rule(&["topologyManagerPolicyOptions/max-allowable-numa-nodes"], Gate("TopologyManagerPolicyBetaOptions"))
        .until(34),
    rule(&["reservedMemory"], With("memoryManagerPolicy", &["BestEffort"])),
    rule(&["memoryManagerPolicy"], Computed(computed::unmatched_reserved_memory)).except(&["None"]),
];

const TOPOLOGY_POLICIES: &[&str] = &["best-effort", "restricted", "single-numa-node"];
