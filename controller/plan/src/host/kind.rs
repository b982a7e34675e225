//! Which existing host satisfies a machine that wants a kind of host.

use winpool_api::automation::HostKind;

pub fn satisfies(host: HostKind, wanted: HostKind) -> bool {
    host.windows_version == wanted.windows_version
        && host.processors >= wanted.processors
        && host.memory_mib >= wanted.memory_mib
}

/// The first of the smallest hosts that will do, which leaves a larger one to the machine that needs it.
pub fn best_fit<T>(wanted: HostKind, hosts: impl Iterator<Item = (T, HostKind)>) -> Option<T> {
    let fitting = hosts.filter(|(_, kind)| satisfies(*kind, wanted));
    fitting.min_by_key(|(_, kind)| (kind.processors, kind.memory_mib)).map(|(host, _)| host)
}
