use std::time::Duration;

use super::calls::Messages;
use crate::retry::Retry;
use crate::{BoxError, OnPoison, TimedOut};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The most calls at once of a sink that has partitions and no concurrency.
pub(super) const PARTITIONED_MAX: usize = 64;
const ADAPTIVE_START: usize = 4;

/// What the user asked of the driver.
#[derive(Debug, Clone)]
pub(crate) struct Options {
    /// The label of its metrics and log lines.
    pub(crate) name: Option<String>,
    pub(crate) on_poison: OnPoison,
    /// The most messages, and bytes of values, in one call.
    pub(crate) chunks: (usize, usize),
    pub(crate) concurrency: Concurrency,
    pub(crate) order: Order,
    pub(crate) is_one_per_key: bool,
    pub(crate) is_partitioned: bool,
    pub(crate) retry: Retry,
    /// With `false`, a message that fails goes straight back to the engine.
    pub(crate) retries: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) divert_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Concurrency {
    /// One call at a time for each stream and partition.
    PerStream,
    /// This many over all streams, unless the destination refuses some.
    Fixed(usize),
    /// As many as the destination takes, up to this.
    Adaptive(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    ByKey,
    /// The handler is a sinker, which alone knows what a key is. So no message overtakes another.
    FromTheFront,
    None,
}

impl Order {
    /// Messages with the same number are sent in order.
    pub(super) fn key(self, messages: &dyn Messages, index: usize) -> Option<u64> {
        match self {
            Self::ByKey => messages.order_key(index),
            Self::FromTheFront => Some(0),
            Self::None => None,
        }
    }
}

impl Options {
    /// The defaults, for calls of at most `chunk_len` messages.
    pub(crate) fn new(chunk_len: usize) -> Self {
        Self {
            name: None,
            on_poison: OnPoison::default(),
            chunks: (chunk_len, usize::MAX),
            concurrency: Concurrency::PerStream,
            order: Order::ByKey,
            is_one_per_key: false,
            is_partitioned: false,
            retry: Retry::default(),
            retries: true,
            timeout: Some(DEFAULT_TIMEOUT),
            divert_after: None,
        }
    }

    /// The most calls that one partition of one batch can have under way.
    pub(super) fn width(&self) -> usize {
        match self.concurrency {
            Concurrency::PerStream => 1,
            Concurrency::Fixed(most) | Concurrency::Adaptive(most) => most,
        }
    }

    /// The most calls that the whole sink can have under way.
    pub(super) fn max_calls(&self) -> usize {
        match self.concurrency {
            Concurrency::PerStream if self.is_partitioned => PARTITIONED_MAX,
            Concurrency::PerStream => usize::MAX,
            Concurrency::Fixed(most) | Concurrency::Adaptive(most) => most,
        }
    }

    /// The limit that a destination starts with.
    pub(super) fn first_limit(&self) -> usize {
        match self.concurrency {
            Concurrency::Adaptive(_) => ADAPTIVE_START,
            _ => self.max_calls(),
        }
    }
}

/// Runs a call under the sink's time-out.
pub(crate) async fn within<T>(
    timeout: Option<Duration>,
    call: impl Future<Output = T>,
) -> Result<T, BoxError> {
    let Some(timeout) = timeout else {
        return Ok(call.await);
    };
    tokio::time::timeout(timeout, call).await.map_err(|_| {
        let text = format!("the call timed out after {timeout:?}, which `.timeout(..)` sets");
        TimedOut::new(text).into()
    })
}
