use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::Datums;
use crate::datum::Datum;
use crate::telemetry::warn_throttled;

/// What surrounds a batch. The default one, for calling a sinker directly, never stops.
#[derive(Debug, Clone, Default)]
pub struct Context(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    stopping: CancellationToken,
    lost: OnceLock<()>,
    first_mistake: OnceLock<String>,
}

impl Context {
    /// Completes when the server is asked to stop, or the engine has gone away.
    ///
    /// Work under way should still be finished. A sinker that waits for something that may never
    /// come should stop waiting, and fail its messages.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.stopping.clone().cancelled_owned()
    }

    /// A whole batch in this context, for a combinator to hand to an inner sinker.
    pub fn datums(&self, datums: Vec<Datum>) -> Datums {
        Datums::whole(self.clone(), datums)
    }

    /// The context of one stream of a server that stops with `shutdown`.
    pub(crate) fn under(shutdown: &CancellationToken) -> Self {
        Self(Arc::new(Inner {
            stopping: shutdown.child_token(),
            ..Inner::default()
        }))
    }

    /// Says that nobody will read the outcomes.
    pub(crate) fn lose(&self) {
        self.0.lost.get_or_init(|| ());
        self.0.stopping.cancel();
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.0.lost.get().is_some()
    }

    /// Reports a breach of the contract that has been corrected. The text must hold no payload.
    pub(crate) fn mistake(&self, text: String) {
        warn_throttled!("{text}");
        self.0.first_mistake.get_or_init(|| text);
    }

    pub(crate) fn first_mistake(&self) -> Option<&str> {
        self.0.first_mistake.get().map(String::as_str)
    }
}
