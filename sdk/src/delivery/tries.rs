//! What is known of a message that has failed.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Datum, Fingerprint, Outcome};

/// How many suspects are remembered across the engine's retries: under 1 MiB.
const MAX_SUSPECTS: usize = 10_000;

#[derive(Debug)]
pub(super) struct Tries {
    pub(super) failures: u32,
    pub(super) last_failure: Outcome,
    /// The most messages that it may go with. It is halved while whole calls keep failing, because
    /// one of their messages may be the cause.
    pub(super) max_chunk: usize,
    /// The first call that failed it, other than by throttling.
    pub(super) first_failed_call: Option<u64>,
    /// Whether others have succeeded since then.
    pub(super) is_suspect: bool,
    /// Its own failures that count toward taking it for poison.
    pub(super) strikes: u32,
}

/// The strikes of the suspects that were given back to the engine, which will send them again.
#[derive(Debug, Default)]
pub(super) struct Suspects(Mutex<HashMap<Fingerprint, u32>>);

impl Suspects {
    /// The record of a message that is about to fail for the first time in its batch.
    pub(super) fn recall(&self, datum: &Datum) -> Tries {
        let mut known = self.known();
        let strikes = (!known.is_empty()).then(|| known.remove(&datum.fingerprint()));
        Tries {
            failures: 0,
            last_failure: Outcome::default(),
            max_chunk: usize::MAX,
            first_failed_call: None,
            is_suspect: strikes.flatten().is_some(),
            strikes: strikes.flatten().unwrap_or(0),
        }
    }

    pub(super) fn remember(&self, datum: &Datum, tries: &Tries) {
        let mut known = self.known();
        if known.len() >= MAX_SUSPECTS {
            known.clear();
        }
        known.insert(datum.fingerprint(), tries.strikes);
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Fingerprint, u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
