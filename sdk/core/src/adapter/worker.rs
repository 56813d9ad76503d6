use crate::{BoxError, Context, Datum};

/// One member of a [`pool`](crate::pool()). Write `write` and `flush` as `async fn`.
pub trait Worker: Send + 'static {
    /// Takes one message, which it may buffer.
    ///
    /// If this returns an error, no part of the message may remain in the buffer. A
    /// [`Poison`](crate::Poison) error, such as a built-in converter returns, sends the message to
    /// the fallback sink. After any other error, the message is tried again.
    fn write(&mut self, datum: &Datum) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Stores everything written since the last flush. Only then are those messages acknowledged.
    ///
    /// After an error, they are all tried again with a new worker, because nobody knows what is
    /// left in this one's buffer. The error may be [`Throttled`](crate::Throttled), but it never
    /// counts as poison.
    fn flush(&mut self) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Receives the [`Context`] of the messages that follow. Keep it if the worker must stop
    /// waiting when the sink shuts down. By default it does nothing.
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

    /// Cleans up when [`Sinker::close_sink`](crate::Sinker::close_sink) is called on the pool.
    /// Everything has been flushed by then. The worker stays in its pool, and may be used again. By
    /// default it does nothing.
    fn close_worker(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}
