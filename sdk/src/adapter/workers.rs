//! Deals a call's messages among a pool's workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{self, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use sha2::{Digest, Sha256};
use tokio_util::task::AbortOnDropHandle;
use tower::Service;
use tracing::Instrument;

use super::input::Batch;
use super::worker::Worker;
use super::worker_slot::{Factory, Results, WorkerSlot};
use crate::BoxError;
use crate::delivery::DEFAULT_TIMEOUT;
use crate::error::is_refusal;

/// Which of a [`pool`](crate::pool())'s workers gets a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// The same keys always go to the same worker, in every process with a pool of that size.
    /// Messages with no keys go round-robin.
    Key,
    /// Each worker in turn. Within a batch the same keys stay together, to keep their order.
    RoundRobin,
    /// Every worker. If one fails, the retry goes to all.
    All,
}

/// A pool's handler. Clones share the workers.
pub(super) struct Workers<W> {
    slots: Arc<[Arc<WorkerSlot<W>>]>,
    grouping: Grouping,
    dealt: Arc<AtomicUsize>,
    pub(super) timeout: Option<Duration>,
}

impl<W> Clone for Workers<W> {
    fn clone(&self) -> Self {
        Self {
            slots: self.slots.clone(),
            dealt: self.dealt.clone(),
            ..*self
        }
    }
}

impl<W: Worker> Workers<W> {
    pub(super) fn new(size: usize, grouping: Grouping, factory: Factory<W>) -> Self {
        let slot = |number| Arc::new(WorkerSlot::new(number, factory.clone()));
        Self {
            slots: (0..size).map(slot).collect(),
            grouping,
            dealt: Arc::default(),
            timeout: Some(DEFAULT_TIMEOUT),
        }
    }

    pub(super) async fn close(&self) {
        join_all(self.slots.iter().map(|slot| slot.close())).await;
    }

    /// The indices of each worker's messages.
    fn deal(&self, batch: &Batch<()>) -> Vec<Vec<usize>> {
        let size = self.slots.len();
        if self.grouping == Grouping::All {
            return vec![(0..batch.len()).collect(); size];
        }
        let mut usable: Vec<_> = (0..size)
            .filter(|&number| !self.slots[number].is_passed_over())
            .collect();
        if usable.is_empty() {
            usable.extend(0..size);
        }
        let next = || usable[self.dealt.fetch_add(1, Ordering::Relaxed) % usable.len()];
        let mut homes = HashMap::new();
        let mut shares = vec![Vec::new(); size];
        for (index, item) in batch.iter().enumerate() {
            let number = match item.datum.ordering_key() {
                None => next(),
                Some(key) if self.grouping == Grouping::Key => home(&key, size),
                Some(key) => *homes.entry(key).or_insert_with(next),
            };
            shares[number].push(index);
        }
        shares
    }
}

/// Workers may keep state on disk, so this must never change.
fn home(key: &[u8], size: usize) -> usize {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(key).into();
    u32::from_be_bytes([a, b, c, d]) as usize % size
}

/// When several workers get a message, the result with the highest rank stands for it.
fn rank(result: &Result<(), BoxError>) -> u8 {
    match result {
        Err(error) if crate::Skip::is_in(&**error) => 0,
        Ok(()) => 1,
        Err(error) if is_refusal(&**error) => 2,
        Err(_) => 3,
    }
}

impl<W: Worker> Service<Batch<()>> for Workers<W> {
    type Response = Results;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Results, BoxError>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, batch: Batch<()>) -> Self::Future {
        let (items, mut tasks) = (Vec::from_iter(batch.iter()), Vec::new());
        for (slot, indices) in self.slots.iter().zip(self.deal(&batch)) {
            if !indices.is_empty() {
                let share: Vec<_> = indices.iter().map(|&at| items[at].datum.clone()).collect();
                let (slot, context, timeout) =
                    (slot.clone(), batch.context().clone(), self.timeout);
                let task = async move { slot.serve(&share, &context, timeout).await };
                let task = tokio::spawn(task.in_current_span());
                tasks.push((indices, AbortOnDropHandle::new(task)));
            }
        }
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        Box::pin(async move {
            for (indices, task) in tasks {
                for (index, result) in indices.into_iter().zip(task.await?) {
                    if results[index].as_ref().map(rank) < Some(rank(&result)) {
                        results[index] = Some(result);
                    }
                }
            }
            Ok(results.into_iter().flatten().collect())
        })
    }
}
