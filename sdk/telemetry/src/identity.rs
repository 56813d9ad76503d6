//! What tells this sink from the others, under the same names in logs, metrics and traces.

use udsink_core::Pod;

pub(super) type Identity = [(&'static str, String)];

/// Leaves out what Numaflow has not set.
pub(super) fn of(pod: &Pod) -> Box<Identity> {
    let fields = [
        ("pipeline", pod.pipeline.clone()),
        ("vertex", pod.vertex.clone()),
        ("replica", pod.replica.map(|replica| replica.to_string())),
        ("role", Some(pod.role.to_string())),
    ];
    let known = |(name, value): (_, Option<_>)| Some((name, value?));
    fields.into_iter().filter_map(known).collect()
}
