use std::{error::Error, fmt};

use super::class::{ErrorClass, Marker};

/// Says that a message needs no write, as with a tombstone or a heartbeat.
///
/// Return it as the error of a converter or a handler. The message is **acknowledged without being
/// stored**, and counted in `udsink_skipped_total`.
///
/// ```
/// use udsink::ResponseType::Success;
/// use udsink::{Batch, BoxError, Datum, Skip, convert, testing};
///
/// fn price(datum: &Datum) -> Result<i64, BoxError> {
///     if datum.value().is_empty() {
///         return Err(Skip.into());
///     }
///     Ok(convert::i64(datum)?)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::batch(price, async |prices: Batch<i64>| Ok(assert_eq!(prices.len(), 1)));
/// assert_eq!(testing::send(&sink, ["", "7"]).await.types(), [Success; 2]);
/// # }
/// ```
///
/// It always concerns one message. If a `batch` handler returns it for a call of several, the
/// handler is called again with each half of them, and so on until that message is alone, as for
/// [`Poison`](crate::Poison).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Skip;

static MARKER: Marker = Marker::new(ErrorClass::Skip, None);

impl Skip {
    /// Whether `error` is or wraps a `Skip`.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        ErrorClass::of(error) == ErrorClass::Skip
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        MARKER.fmt(f)
    }
}

impl Error for Skip {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&MARKER)
    }
}
