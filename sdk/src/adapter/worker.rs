use crate::{BoxError, Context, Datum};

/// One member of a [`pool`](crate::pool()). Write `write` and `flush` as `async fn`.
pub trait Worker: Send + 'static {
    /// Takes one message, which it may buffer.
    ///
    /// An error must leave nothing of the message behind. A [`Poison`](crate::Poison) error, which
    /// is what a converter's `?` gives, sends it to the fallback sink. After any other, the
    /// message is tried again.
    fn write(&mut self, datum: &Datum) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Stores all that was written, which is only then acknowledged.
    ///
    /// After an error, all of that is tried again with a new worker, because nobody knows what
    /// is left in this one's buffer. The error may be [`Throttled`](crate::Throttled), but it
    /// never counts as poison.
    fn flush(&mut self) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Gets the [`Context`] of the messages that follow, for a worker that waits and must hear of
    /// a stop. By default it does nothing.
    ///
    /// ```
    /// use udsink::{BoxError, Context, Datum, Worker};
    ///
    /// struct Uploader(Context);
    ///
    /// impl Worker for Uploader {
    ///     fn set_context(&mut self, context: &Context) {
    ///         self.0 = context.clone();
    ///     }
    ///
    ///     async fn write(&mut self, _: &Datum) -> Result<(), BoxError> { Ok(()) }
    ///
    ///     async fn flush(&mut self) -> Result<(), BoxError> {
    /// #       let upload = async { Ok(()) };
    ///         tokio::select! {
    ///             uploaded = upload => uploaded,
    ///             () = self.0.stopping() => Err("the sink is stopping".into()),
    ///         }
    ///     }
    /// }
    /// ```
    fn set_context(&mut self, context: &Context) {
        let _ = context;
    }

    /// The worker's part of [`Sinker::close_sink`](crate::Sinker::close_sink). All is flushed by
    /// then, and the worker stays in its pool. By default it does nothing.
    fn close_worker(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}
