//! Chooses which of a pool's workers writes a message, and has it do so.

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

use super::worker::Worker;
use super::worker_slot::{Factory, Results, WorkerSlot};
use crate::{BoxError, Context, Datum, ErrorClass, Skip};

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

pub(super) struct Workers<W> {
    slots: Vec<Arc<WorkerSlot<W>>>,
    grouping: Grouping,
    turn: AtomicUsize,
}

/// Messages for one worker or, with [`Grouping::All`], for each.
#[derive(Clone)]
pub(super) struct Job {
    /// The worker that they were dealt to.
    pub(super) worker: usize,
    pub(super) datums: Arc<[Datum]>,
    pub(super) context: Context,
}

/// A pool's handler.
pub(super) struct Runner<W> {
    pub(super) workers: Arc<Workers<W>>,
    pub(super) timeout: Option<Duration>,
}

impl<W: Worker> Workers<W> {
    pub(super) fn new(size: usize, grouping: Grouping, factory: Factory<W>) -> Self {
        let slot = |number| Arc::new(WorkerSlot::new(number, factory.clone()));
        Self {
            slots: (0..size).map(slot).collect(),
            grouping,
            turn: AtomicUsize::new(0),
        }
    }

    pub(super) async fn close(&self) {
        join_all(self.slots.iter().map(|slot| slot.close())).await;
    }

    /// The indices of each worker's messages.
    pub(super) fn deal(&self, datums: &[Datum]) -> Vec<Vec<usize>> {
        if self.grouping == Grouping::All {
            return vec![(0..datums.len()).collect()];
        }
        let size = self.slots.len();
        let mut homes = HashMap::new();
        let mut shares = vec![Vec::new(); size];
        for (index, datum) in datums.iter().enumerate() {
            let number = match datum.ordering_key() {
                None => self.next(),
                Some(key) if self.grouping == Grouping::Key => home(&key, size),
                Some(key) => *homes.entry(key).or_insert_with(|| self.next()),
            };
            shares[number].push(index);
        }
        shares
    }

    /// The worker whose turn it is, unless that one cannot be built and another can.
    fn next(&self) -> usize {
        let turn = || self.turn.fetch_add(1, Ordering::Relaxed) % self.slots.len();
        let mut turns = std::iter::repeat_with(turn).take(self.slots.len());
        let usable = turns.find(|&number| !self.slots[number].is_passed_over());
        usable.unwrap_or_else(turn)
    }

    fn slots_for(&self, job: &Job) -> &[Arc<WorkerSlot<W>>] {
        let has_key = |datum: &Datum| datum.keys().next().is_some();
        let number = match self.grouping {
            Grouping::All => return &self.slots,
            _ if !self.slots[job.worker].is_passed_over() => job.worker,
            Grouping::Key if job.datums.iter().any(has_key) => job.worker,
            _ => self.next(),
        };
        &self.slots[number..=number]
    }
}

/// Workers may keep state on disk, so this must never change.
fn home(key: &[u8], size: usize) -> usize {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(key).into();
    u32::from_be_bytes([a, b, c, d]) as usize % size
}

/// When several workers get a message, the result with the highest rank stands for it.
fn rank(result: &Result<(), BoxError>) -> u8 {
    match result.as_ref().map_err(|error| ErrorClass::of(&**error)) {
        Err(ErrorClass::Skip) => 0,
        Ok(()) => 1,
        Err(ErrorClass::Poison) => 2,
        Err(_) => 3,
    }
}

impl<W: Worker> Service<Job> for Runner<W> {
    type Response = Results;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Results, BoxError>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, job: Job) -> Self::Future {
        let spawn = |slot: &Arc<WorkerSlot<W>>| {
            let slot = slot.clone();
            let job = job.clone();
            let timeout = self.timeout;
            let task = async move { slot.serve(&job.datums, &job.context, timeout).await };
            AbortOnDropHandle::new(tokio::spawn(task.in_current_span()))
        };
        let tasks: Vec<_> = self.workers.slots_for(&job).iter().map(spawn).collect();
        let mut merged: Results = job.datums.iter().map(|_| Err(Skip.into())).collect();
        Box::pin(async move {
            for task in tasks {
                for (merged, result) in merged.iter_mut().zip(task.await?) {
                    if rank(&result) > rank(merged) {
                        *merged = result;
                    }
                }
            }
            Ok(merged)
        })
    }
}
