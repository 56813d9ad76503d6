//! The share of the process's file descriptors that connections may take: three eighths for the
//! clients of all sinks together, and an eighth for each sink's pending connections.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

/// Bounds the memory of unfinished requests, where the limit on descriptors is high.
const MAX_PENDING: usize = 512;

/// Global, as the limit is: two sinks that each took half would leave nothing.
static CLIENTS: AtomicUsize = AtomicUsize::new(0);

/// One client's part of the share.
pub(super) struct Descriptor(());

impl Descriptor {
    pub(super) fn take() -> Option<Self> {
        let before = CLIENTS.fetch_add(1, Ordering::Relaxed);
        // If it is one too many, dropping it gives it back.
        let taken = Self(());
        (before < for_clients()).then_some(taken)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        CLIENTS.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) fn for_clients() -> usize {
    limit() / 8 * 3
}

pub(super) fn for_pending() -> usize {
    (limit() / 8).clamp(1, MAX_PENDING)
}

fn limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX))
}
