//! Keeps a message that the server may have stored from being posted again.
//!
//! Such a message is poison. But the driver tries poison again while the budget for diverting is
//! used up, so the sink answers those tries itself.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use udsink_core::connector::{Split, truncate};
use udsink_core::{BoxError, Datum, Identity, Poison};

use crate::settings::Results;
use crate::verdict::MAYBE_STORED;

/// Several large batches. With their reasons, they take at most 25 MiB.
const REMEMBERED: usize = 20_000;
/// As much of a reason as reaches the fallback sink.
const REASON_LEN: usize = 1024;

pub(crate) struct MaybeStored(Mutex<LruCache<Identity, Box<str>>>);

impl MaybeStored {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(LruCache::unbounded())))
    }

    /// Runs `post`, unless the server may have stored one of its messages before.
    pub(crate) async fn post_once<T>(
        &self,
        datums: &[Datum],
        post: impl Future<Output = Result<Results<T>, BoxError>>,
    ) -> Result<Results<T>, BoxError> {
        if let Some(results) = self.recall(datums) {
            return Ok(results);
        }
        let results = post.await?;
        for (datum, result) in datums.iter().zip(&results) {
            if let Err(error) = result
                && Poison::kind_in(&**error) == Some(MAYBE_STORED)
            {
                self.remember(datum, &error.to_string());
            }
        }
        Ok(results)
    }

    fn remember(&self, datum: &Datum, reason: &str) {
        let mut reasons = self.0.lock();
        reasons.put(datum.identity(), truncate(reason, REASON_LEN).into());
        if reasons.len() > REMEMBERED {
            reasons.pop_lru();
        }
    }

    /// A result for each message, if any is remembered. The others must come in another call.
    fn recall<T>(&self, datums: &[Datum]) -> Option<Results<T>> {
        let mut reasons = self.0.lock();
        if reasons.is_empty() {
            return None;
        }
        let find = |datum: &Datum| reasons.get(&datum.identity()).cloned();
        let found = Vec::from_iter(datums.iter().map(find));
        if found.iter().all(Option::is_none) {
            return None;
        }
        let error = |reason: Option<Box<str>>| match reason {
            Some(reason) => Err(Poison::new(&*reason).kind(MAYBE_STORED).into()),
            None => Err(Split::new("another message of its call is not to be posted").into()),
        };
        Some(found.into_iter().map(error).collect())
    }
}
