use super::class::{BoxError, ErrorClass, Marker, marked_error};

/// An error that asks for a call's messages again in smaller calls, and blames none of them.
///
/// Return it when a reply does not say which message it is about, or when some messages cannot
/// share a call. The handler is called again at once, with each half of the messages. For a call of
/// one message it is a plain failure, so it never diverts anything. Its text may be logged.
///
/// ```
/// use udsink::connector::Split;
/// use udsink::{Batch, ResponseType::Success, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::batch(convert::i64, async |sizes: Batch<i64>| {
///     if sizes.values().sum::<i64>() > 10 {
///         return Err(Split::new("the request is too large").into());
///     }
///     Ok(())
/// });
/// assert_eq!(testing::send(&sink, ["6", "7"]).await.types(), [Success; 2]);
/// # }
/// ```
#[derive(Debug)]
pub struct Split(Box<Marker>);
marked_error!(Split);

impl Split {
    /// Marks an error, or a text, as a reason to split the call.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        let marker = Marker::new(ErrorClass::Split, Some(reason.into()));
        Self(Box::new(marker))
    }
}
