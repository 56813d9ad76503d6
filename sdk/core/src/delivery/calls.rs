//! What the driver needs of an adapter.

use std::ops::Range;

use super::subset::Subset;
use crate::{BoxError, Datum, Outcome};

/// The messages of a batch that converted. Those of one partition stand together.
pub(crate) trait Messages: Sync {
    fn partitions(&self) -> &[Partition];

    fn datum(&self, index: usize) -> &Datum;

    /// Messages with the same number are written in order. `None` is free of any order.
    fn order_key(&self, index: usize) -> Option<u64>;
}

/// How an adapter puts messages to its handler, and reads a reply of type `Reply`.
pub(crate) trait Calls<Reply> {
    type Request;
    type Results: AsMut<[Result<Outcome, BoxError>]>;

    fn request(&self, part: &Subset) -> Result<Self::Request, BoxError>;

    /// Exactly one result for each message of `part`.
    fn results(&self, reply: Reply, part: &Subset) -> Self::Results;
}

/// Messages of a batch that go to one destination, and may share calls.
pub(crate) struct Partition {
    /// `None` in a sink without partitions, and for the share of a pool's worker.
    pub(crate) name: Option<String>,
    pub(crate) range: Range<usize>,
}
