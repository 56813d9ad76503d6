use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::datums::Datums;
use super::via_requests::via_requests;
use crate::{Outcomes, Response, SinkRequest};

/// Handles batches of messages. Every adapter and ready-made sink implements this trait, so any of
/// them can be given to a [`Server`](crate::Server), or to a combinator such as a
/// [`Router`](crate::Router).
///
/// ```
/// use udsink::{Response, SinkRequest, Sinker};
///
/// struct Log;
///
/// #[udsink::async_trait]
/// impl Sinker for Log {
///     async fn sink(&self, mut input: tokio::sync::mpsc::Receiver<SinkRequest>) -> Vec<Response> {
///         let mut responses = Vec::new();
///         while let Some(request) = input.recv().await {
///             println!("{}", request.value.escape_ascii());
///             responses.push(Response::ok(request.id));
///         }
///         responses
///     }
/// }
/// ```
///
/// # The contract
///
/// - **Success means stored.** The engine forgets a message once it is acknowledged, so flush
///   before you return.
/// - **One response for each request.** A request without one fails and is retried. Two
///   responses with one id are [merged](crate::Outcome::merge), so a failure wins. A response with
///   an unknown id is discarded.
/// - **Messages can come twice,** after a failure, a restart or a broken stream.
/// - **The next batch waits for this one,** so a slow answer applies backpressure. But if the pod
///   reads several input partitions, their batches run at the same time.
/// - **A panic stops the server,** after the engine has been told of it. Inside an adapter or a
///   combinator, it only fails the messages concerned.
#[async_trait]
pub trait Sinker {
    /// Handles one batch. It is called once the whole batch has arrived, and `input` closes after
    /// the last message.
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response>;

    /// Handles one batch without copying it, and returns one outcome for each datum, in order.
    ///
    /// This is the method that the server and the combinators call. By default it calls
    /// [`sink`](Self::sink). If you override it, implement `sink` by calling
    /// [`via_datums`](crate::via_datums). If the number of outcomes is wrong, the batch fails.
    ///
    /// A wrapper around another sinker should forward this method too. If it forwards only `sink`,
    /// each message is copied, and the fallback sink is not told why a message was diverted.
    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        via_requests(datums, |input| self.sink(input)).await
    }

    /// Cleans up before the process exits, as by closing connections. By default it does nothing.
    ///
    /// The server calls it after the last batch, and cancels it at the
    /// [stop deadline](crate::Server::with_stop_deadline). Do not rely on it to store messages that
    /// were already acknowledged, because the process can be killed before it is called.
    ///
    /// It may be called twice, if a program uses one sinker in two places. The sinker should still
    /// work afterwards. A wrapper must forward the call, as the example of
    /// [`FnSink::on_close`](crate::connector::FnSink::on_close) does.
    async fn close_sink(&self) {}
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        #[async_trait]
        impl<S: Sinker + Send + Sync + ?Sized> Sinker for $pointer {
            async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
                (**self).sink(input).await
            }

            async fn sink_datums(&self, datums: Datums) -> Outcomes {
                (**self).sink_datums(datums).await
            }

            async fn close_sink(&self) {
                (**self).close_sink().await
            }
        }
    )*};
}

forward!(&S, Box<S>, Arc<S>);

pub(crate) type DynSinker<'a> = dyn Sinker + Send + Sync + 'a;

/// A sinker of any type, for a choice made at run time or a field of a combinator.
///
/// ```
/// use udsink::{BoxSinker, Outcome, convert};
///
/// fn sink(is_dry_run: bool) -> BoxSinker {
///     if is_dry_run {
///         Box::new(udsink::each(convert::utf8, async |_| Ok(())))
///     } else {
///         Box::new(udsink::batch(convert::i64, async |_| Ok(Outcome::fallback())))
///     }
/// }
/// ```
pub type BoxSinker = Box<dyn Sinker + Send + Sync>;
