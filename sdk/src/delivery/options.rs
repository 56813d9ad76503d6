use super::retry::Retry;
use crate::OnPoison;

/// What the user asked of the driver.
#[derive(Debug, Clone)]
pub(crate) struct Options {
    /// The label of its metrics and log lines.
    pub(crate) name: Option<String>,
    pub(crate) on_poison: OnPoison,
    /// The most messages, and bytes of values, in one call.
    pub(crate) chunks: (usize, usize),
    pub(crate) concurrency: Concurrency,
    pub(crate) is_ordered: bool,
    pub(crate) retry: Option<Retry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Concurrency {
    /// One call at a time for each batch, however many streams there are.
    PerBatch,
    /// This many over all streams.
    Fixed(usize),
    /// As many as the destination takes, up to this.
    Adaptive(usize),
}

impl Options {
    /// The most calls that one batch can have under way.
    pub(super) fn width(&self) -> usize {
        match self.concurrency {
            Concurrency::PerBatch => 1,
            Concurrency::Fixed(most) | Concurrency::Adaptive(most) => most,
        }
    }

    /// Whether anything depends on how the destination is doing.
    pub(super) fn is_reactive(&self) -> bool {
        self.retry.is_some() || matches!(self.concurrency, Concurrency::Adaptive(_))
    }
}
