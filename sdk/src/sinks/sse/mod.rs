//! Server-sent events. Each event is framed once, into one buffer that every client reads at its
//! own pace. So a client has no queue to grow, and the sink never waits for one.

mod builder;
mod client;
mod events;
mod feed;
mod serve;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

pub use builder::SseBuilder;
pub use client::SseClient;

use super::encode;
use crate::{BoxError, Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};
use events::{Event, Events};

/// Streams messages to browsers and `curl`, at `/events`. Needs the feature `sse`.
///
/// **It is best effort.** Server-sent events have no acknowledgements, so success means only that
/// a message was offered to whoever was listening. Put it beside a sink that stores:
///
/// ```no_run
/// use udsink::{FanOut, convert, sinks::Sse};
///
/// # async fn build(store: impl udsink::Sinker + Send + Sync + 'static) -> Result<(), udsink::BoxError> {
/// let live = Sse::builder(convert::utf8).listen("127.0.0.1:8080").await?;
/// let sink = FanOut::new(store).best_effort(live);
/// # Ok(()) }
/// ```
///
/// | A client may send | To get |
/// |---|---|
/// | `?sample=N` or `?sampleMSec=N` | only the latest event of every N seconds, or milliseconds |
/// | `?heartbeatSec=N` | a comment after N seconds of silence, instead of 15 |
/// | the header `Last-Event-ID` | the buffered events after that one |
///
/// A client that has fallen behind the buffer gets an event of type `missed`. Its data is the
/// number of events, or `null` if the sink has restarted since. Dropping the sink ends the streams.
pub struct Sse {
    shared: Arc<Shared>,
    address: SocketAddr,
}

/// What the sink and its connections share.
struct Shared {
    settings: SseBuilder,
    events: Events,
    /// One for each client that may yet connect.
    slots: Arc<Semaphore>,
    /// How many clients have their place in `events`.
    subscribers: watch::Sender<usize>,
    closing: CancellationToken,
}

impl Sse {
    /// Starts a sink whose events hold what `encoder` makes of each message. That is poison if it
    /// is not UTF-8, or makes an event of over 16 MiB.
    pub fn builder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> SseBuilder {
        SseBuilder::new(encode::encoder(encoder))
    }

    /// Where it listens, which tells the port if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

#[async_trait]
impl Sinker for Sse {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let stopping = datums.context().stopping();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let settings = &self.shared.settings;
        let (mut order, messages) = encode::batch(datums, settings.on_poison, |datum| {
            Event::new(datum, &(settings.encoder)(datum)?)
        });
        let mut subscribers = self.shared.subscribers.subscribe();
        let is_free = !settings.is_lazy || messages.is_empty();
        let outcome = tokio::select! {
            biased;
            _ = subscribers.wait_for(|&count| is_free || count > 0) => Outcome::success(),
            () = stopping => Outcome::failure("the sink is stopping, and no client has subscribed"),
        };
        for message in &messages {
            order.settle(message.index, &message.datum, outcome.clone());
        }
        if !outcome.is_failure() {
            let events = messages.into_iter().map(|message| message.value);
            self.shared.events.publish(events);
        }
        order.finish()
    }
}

impl Drop for Sse {
    fn drop(&mut self) {
        self.shared.closing.cancel();
    }
}

impl fmt::Debug for Sse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sse")
            .field("address", &self.address)
            .field("settings", &self.shared.settings)
            .finish_non_exhaustive()
    }
}
