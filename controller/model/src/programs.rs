//! Which of a release's programs a node needs, by the descriptors of its network and its platform.

use crate::network::{NETWORKS, PodNetwork};
use crate::platform::{PLATFORMS, PlatformDescriptor};
use crate::release::{CORE_FILES, CRICTL, CSI_PROXY, EXPORTER};
use std::collections::BTreeSet;
use winpool_api::platform::PlatformKind;

pub fn needed_files(network: PodNetwork, platform: PlatformKind) -> Vec<&'static str> {
    let of_network = network.descriptor().programs.iter().copied();
    CORE_FILES.into_iter().chain(of_network).chain(PlatformDescriptor::of(platform).programs()).collect()
}

/// The programs that only some networks and platforms have a use for.
pub fn special_files() -> BTreeSet<&'static str> {
    let of_networks = NETWORKS.into_iter().flat_map(|network| network.programs).copied();
    of_networks.chain(PLATFORMS.into_iter().flat_map(PlatformDescriptor::programs)).collect()
}

/// Whether a file is worth taking out of an image or an archive.
pub fn is_known_file(name: &str) -> bool {
    CORE_FILES.contains(&name) || [CSI_PROXY, CRICTL, EXPORTER].contains(&name) || special_files().contains(name)
}
