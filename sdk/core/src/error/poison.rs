use std::error::Error;

use super::class::{BoxError, ErrorClass, Marker, describe, marked_error, markers};
use super::skip::Skip;
use crate::Outcome;

/// An error that says that the data is bad, so that no retry can help.
///
/// Any other error from a handler is retried. This one sends the message to the fallback sink,
/// unless [`OnPoison`](crate::OnPoison) says otherwise. It is recognised anywhere in a chain of
/// sources, so it may be wrapped by anyhow, thiserror or a tower layer.
///
/// ```
/// use udsink::{BoxError, Poison};
///
/// fn check(cents: i64) -> Result<(), BoxError> {
///     if cents < 0 {
///         return Err(Poison::new(format!("the price is {cents}")).kind("negative_price").into());
///     }
///     Ok(())
/// }
/// let error = check(-1).unwrap_err();
/// assert!(Poison::is_in(&*error));
/// assert_eq!(Poison::kind_in(&*error), Some("negative_price"));
/// ```
#[derive(Debug)]
pub struct Poison(Box<Marker>);
marked_error!(Poison);

impl Poison {
    /// Marks an error, or a text, as poison.
    ///
    /// The text may quote the message. It goes to the fallback sink and to the debug log only.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        let marker = Marker::new(ErrorClass::Poison, Some(reason.into()));
        Self(Box::new(marker))
    }

    /// Names the kind of mistake in a word or two, such as `"mapping"` or `"too_large"`.
    ///
    /// Logs, metrics and Numaflow's UI show the kind in place of the text, and dead letters are
    /// counted by it. Poison that has no kind is shown as `other`.
    #[must_use]
    pub fn kind(mut self, kind: &'static str) -> Self {
        self.0.kind = Some(kind);
        self
    }

    /// Says that the destination answered and refused this message, but that the fault may not be
    /// the message's. Examples are a 409, a 404 for one tenant, and a 500 from a server that answers
    /// bad data that way.
    ///
    /// The message is tried again. It is diverted after three refusals if its destination has
    /// stored another message of its batch, and otherwise after 30 s of refusals.
    ///
    /// ```
    /// use udsink::ResponseType::{FallBack, Success};
    /// use udsink::{Item, Poison, convert, testing};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let sink = udsink::each(convert::i64, async |number: Item<i64>| match number.value {
    ///     13 => Err(Poison::new("409 Conflict").suspected().into()),
    ///     _ => Ok(()),
    /// });
    /// assert_eq!(testing::send(&sink, ["12", "13"]).await.types(), [Success, FallBack]);
    /// # }
    /// ```
    #[must_use]
    pub fn suspected(mut self) -> Self {
        self.0.class = ErrorClass::Suspected;
        self
    }

    /// Whether `error` is poison, certain or suspected. A tower retry policy should not retry such
    /// an error.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        matches!(
            ErrorClass::of(error),
            ErrorClass::Poison | ErrorClass::Suspected
        )
    }

    /// The [kind](Self::kind) of the outermost `Poison` in `error` that has one.
    pub fn kind_in(error: &(dyn Error + 'static)) -> Option<&'static str> {
        markers(error).find_map(|marker| marker.kind)
    }
}

/// Lets a converter whose error type is `Poison` return a [`Skip`] too, which stays a skip.
impl From<Skip> for Poison {
    fn from(skip: Skip) -> Self {
        Self::new(skip)
    }
}

/// The kind to show for a poison error.
pub(crate) fn kind_of(error: &(dyn Error + 'static)) -> &'static str {
    Poison::kind_in(error).unwrap_or("other")
}

/// The failure of a message that is suspected, and not blamed yet. The engine logs a failure's
/// text, so that has the kind alone.
pub(crate) fn suspicion(error: &(dyn Error + 'static)) -> Outcome {
    let kind = kind_of(error);
    tracing::debug!(kind, reason = describe(error), "why a message is suspected");
    Outcome::failure(format_args!("refused, and suspected to be poison ({kind})"))
}
