use crate::Datum;

/// What an [`Engine`](crate::testing::Engine) does with a message that has run out of retries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// Stops, as the real engine does when its retries run out under `onFailure: retry`.
    #[default]
    Stop,
    /// Sends it to the fallback sink. If it was the fallback or on-success sink that kept failing,
    /// the engine stops.
    Fallback,
    /// Discards it.
    Drop,
}

/// Where a message ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fate {
    /// The primary sink stored it.
    Success,
    /// The primary sink stored it, and it then went to the on-success sink.
    OnSuccess,
    /// It went to the fallback sink.
    Fallback,
    /// A reply went to the serving store.
    Serve,
    /// It went back to the source. In a cluster, the
    /// [manifest must allow that](crate::Response::nack).
    Nack,
    /// It ran out of retries, and was discarded.
    Dropped,
    /// The engine stopped: this message ran out of retries, or another did before this one could be
    /// forwarded.
    Failed,
}

/// What happened to one message in an [`Engine`](crate::testing::Engine).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Delivery {
    /// The message, as the primary sink first got it.
    pub datum: Datum,
    /// Where it ended.
    pub fate: Fate,
    /// How often the primary sink got it.
    pub attempts: u32,
    /// The text of its latest failure, at any sink.
    pub error: Option<String>,
    /// What went on to the fallback sink, the on-success sink or the serving store. If it went to
    /// the fallback sink, it has the [`fallback_reason`](Datum::fallback_reason).
    pub forwarded: Option<Datum>,
}

impl Delivery {
    pub(super) fn new(datum: Datum) -> Self {
        Self {
            datum,
            fate: Fate::Success,
            attempts: 0,
            error: None,
            forwarded: None,
        }
    }

    /// The message for the sink that it is going to.
    pub(super) fn next_datum(&self) -> Datum {
        self.forwarded.as_ref().unwrap_or(&self.datum).clone()
    }
}
