use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Context, Datums, bridge};
use crate::datum::{Datum, SinkRequest};
use crate::error::panic;
use crate::{Outcome, Outcomes, Response};

/// A destination for messages. Every adapter and ready-made sink is one, so they all compose.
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
/// - **One response for each request.** A request without one fails and is retried. Of two
///   responses with one id, the one that retries wins. A response with an unknown id is withheld.
/// - **Messages can come twice,** after a failure, a restart or a broken stream.
/// - **The next batch waits for this one,** so taking long is how a sink pushes back. Batches of
///   different partitions do run side by side.
/// - **A panic stops the server,** after the engine has been told of it. Inside an adapter or a
///   combinator, it only fails the messages concerned.
#[async_trait]
pub trait Sinker {
    /// Handles one batch. It is called when the first message arrives, and `input` closes after
    /// the last, or early if the engine goes away, in which case the responses are discarded.
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response>;

    /// Handles one batch without copying it, and returns one outcome for each datum, in order.
    ///
    /// This is the method that the server and the combinators call. By default it feeds
    /// [`sink`](Self::sink). A sinker that overrides it gets `sink` from
    /// [`via_datums`](crate::via_datums). If the number of outcomes is wrong, the batch fails.
    ///
    /// A wrapper around another sinker should forward this method too. Through `sink`, the inner
    /// one cannot tell a batch that was cut short, and never hears that the server is stopping.
    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        bridge::via_requests(self, datums).await
    }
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
        }
    )*};
}

forward!(&S, Box<S>, Arc<S>);

pub(crate) type DynSinker<'a> = dyn Sinker + Send + Sync + 'a;

/// Calls a sinker inside a combinator: whatever it does, there is one outcome for each datum.
pub(crate) async fn guarded(
    sinker: &DynSinker<'_>,
    context: &Context,
    datums: Vec<Datum>,
) -> Vec<Outcome> {
    let len = datums.len();
    if len == 0 {
        return Vec::new();
    }
    match panic::catch(async { sinker.sink_datums(context.datums(datums)).await }).await {
        Ok(outcomes) => outcomes.exactly(len, context),
        Err(panic) => vec![Outcome::failure(panic); len],
    }
}
