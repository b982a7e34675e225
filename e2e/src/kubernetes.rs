//! The versions that a lab's control planes can have.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Kubernetes {
    /// The oldest that winpool supports, as in OpenShift 4.16.
    #[value(name = "1.29")]
    Oldest,
    /// As in OpenShift 4.21.
    #[default]
    #[value(name = "1.34")]
    Newest,
}

impl Kubernetes {
    /// The HostedCluster's OpenShift version.
    pub fn openshift(self) -> &'static str {
        match self {
            Self::Oldest => "4.16.0",
            Self::Newest => "4.21.0",
        }
    }

    /// Each release that the lab publishes, with its kubelet's version. `pool.yaml` names the first.
    pub fn releases(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Oldest => &[("4.16", "v1.29.4")],
            Self::Newest => &[("4.20", "v1.33.4"), ("4.21", "v1.34.3")],
        }
    }

    /// The variable in which hack/env.sh gives the folder of the control plane's programs.
    pub fn folder_variable(self) -> &'static str {
        match self {
            Self::Oldest => "WINPOOL_OLDEST_SERVER",
            Self::Newest => "WINPOOL_TOOLS",
        }
    }
}
