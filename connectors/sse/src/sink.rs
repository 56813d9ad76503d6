use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use udsink_core::{
    Batch, BoxSinker, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker, convert,
};

use super::events::Event;
use super::shared::{LINGER, Shared};

/// Streams messages to browsers and `curl`, at `/events`. Needs the feature `sse`.
///
/// **It is best effort.** Server-sent events have no acknowledgements, so success means only that
/// a message was offered to whoever was listening. Put it beside a sink that stores:
///
/// ```
/// use udsink::{FanOut, ResponseType::Success, convert, sinks::Sse, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let store = udsink::each(convert::bytes, async |_| Ok(()));
/// let live = Sse::builder(convert::utf8).listen("127.0.0.1:0").await?;
/// println!("curl -N http://{}/events", live.local_addr());
///
/// let sink = FanOut::new(store).best_effort(live);
/// assert_eq!(testing::send(&sink, ["with nobody listening"]).await.types(), [Success]);
/// # Ok(()) }
/// ```
///
/// All clients read one buffer of past events, so a slow one only falls behind, and nobody waits
/// for it. The manual's page on the ready-made sinks covers sampling, heartbeats, resuming, and how
/// a client learns of missed events.
///
/// # Traps
///
/// - It serves plain HTTP, to **anyone who reaches the address** and passes the
///   [connect hook](super::SseBuilder::on_connect). So listen on a loopback address, unless you have
///   such a hook.
/// - A client sees only the messages of the replica that it connects to.
/// - The branches of a `FanOut` run concurrently, so a client may see a message before it is
///   stored.
/// - A low `ulimit -n` lowers the [limit on clients](super::SseBuilder::max_clients).
/// - Dropping the sink ends the streams.
pub struct Sse {
    shared: Arc<Shared>,
    /// Makes the events, diverts poison, and publishes the rest.
    publisher: BoxSinker,
}

impl Sse {
    pub(super) fn new(shared: Arc<Shared>, encoder: convert::Boxed<Bytes>) -> Self {
        let encode =
            convert::from_fn(move |datum| Event::new(datum, &encoder(datum)?).map(Arc::new));
        let publishing = shared.clone();
        let publish = async move |events: Batch<Arc<Event>>| {
            publishing.events.publish(events.values().cloned());
            Ok(())
        };
        let publisher = udsink_core::batch(encode, publish)
            .on_poison(shared.settings.on_poison)
            .name(format!("Sse({})", shared.address));
        Self {
            shared,
            publisher: Box::new(publisher),
        }
    }

    /// Where it listens, which tells the port if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.shared.address
    }
}

#[async_trait]
impl Sinker for Sse {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        udsink_core::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        // Outside the adapter, which would take a long wait for a destination that is down.
        if self.shared.settings.is_lazy {
            let mut subscribers = self.shared.subscribers.subscribe();
            tokio::select! {
                biased;
                _ = subscribers.wait_for(|&count| count > 0) => {}
                () = datums.context().stopping() => {
                    let failure = Outcome::failure("the sink is stopping, and no client has subscribed");
                    return vec![failure; datums.len()].into();
                }
            }
        }
        self.publisher.sink_datums(datums).await
    }

    /// Waits up to 2 s until the clients have been sent all that was published. They stay connected.
    async fn close_sink(&self) {
        let flushed = CancellationToken::new();
        let flush = Arc::new(flushed.clone().drop_guard());
        if self.shared.flushes.send(flush).is_ok() {
            let _ = timeout(LINGER, flushed.cancelled()).await;
        }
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
            .field("address", &self.shared.address)
            .field("settings", &self.shared.settings)
            .finish_non_exhaustive()
    }
}
