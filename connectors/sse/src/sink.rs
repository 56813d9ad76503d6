use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::events::Event;
use super::shared::{LINGER, Shared};
use udsink_core::Datum;
use udsink_core::connector::KeyOrder;
use udsink_core::{Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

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
    pub(super) shared: Arc<Shared>,
}

impl Sse {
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
        let stopping = datums.context().stopping();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let (settings, diverter) = (&self.shared.settings, &self.shared.diverter);
        let encode = |datum: &Datum| Event::new(datum, &(settings.encoder)(datum)?);
        let mut messages = Vec::with_capacity(datums.len());
        let mut order = KeyOrder::converting(
            datums,
            |datum| diverter.convert(&encode, datum),
            |index, datum, event| messages.push((index, datum, event)),
        );
        let mut subscribers = self.shared.subscribers.subscribe();
        let is_free = !settings.is_lazy || messages.is_empty();
        let outcome = tokio::select! {
            biased;
            _ = subscribers.wait_for(|&count| is_free || count > 0) => Outcome::success(),
            () = stopping => Outcome::failure("the sink is stopping, and no client has subscribed"),
        };
        for (index, datum, _) in &messages {
            order.settle(*index, datum, outcome.clone());
        }
        if !outcome.is_failure() && !messages.is_empty() {
            diverter.stored();
            let events = messages.into_iter().map(|(_, _, event)| event);
            self.shared.events.publish(events);
        }
        order.finish()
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
