//! One client's stream. It advances only when its connection has room for more.

use std::collections::VecDeque;
use std::fmt::{Display, Write};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::sync::{OwnedSemaphorePermit, broadcast, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep_until};
use udsink_core::connector::{self, catch_panic_in, warn_throttled};

use super::client::{Pace, SseClient};
use super::descriptors::Descriptor;
use super::events::{Buffer, Event, Start};
use super::shared::{Filter, Flush, Shared};

/// Small events are copied together up to this size. A larger one is shared between the clients.
const WRITE_LEN: usize = 32 << 10;

/// What a client holds of its sink's limit, and of the process's.
pub(super) type Slot = (OwnedSemaphorePermit, Descriptor);

pub(super) struct Subscriber {
    shared: Arc<Shared>,
    client: SseClient,
    filter: Filter,
    pace: Pace,
    buffer: watch::Receiver<Buffer>,
    position: u64,
    ticks: Option<Interval>,
    /// The latest event of the present interval, with its number.
    sampled: Option<(u64, Arc<Event>)>,
    /// What is to be sent: `pieces`, and then `text`.
    pieces: VecDeque<Bytes>,
    text: BytesMut,
    flushes: broadcast::Receiver<Flush>,
    /// Held until nothing is left to be sent.
    flush: Option<Flush>,
    /// Freed before the disconnect hook runs, so that whoever it tells finds room.
    slot: Option<Slot>,
}

impl Subscriber {
    pub(super) fn new(
        shared: Arc<Shared>,
        slot: Slot,
        client: SseClient,
        filter: Filter,
        pace: Pace,
        start: Start,
    ) -> Self {
        let ticks = pace.sample.map(|period| {
            let mut ticks = interval_at(Instant::now() + period, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        shared.subscribers.send_modify(|count| *count += 1);
        let mut subscriber = Self {
            buffer: shared.events.subscribe(),
            flushes: shared.flushes.subscribe(),
            shared,
            client,
            filter,
            pace,
            position: start.position,
            ticks,
            sampled: None,
            pieces: VecDeque::new(),
            text: BytesMut::new(),
            flush: None,
            slot: Some(slot),
        };
        if start.has_gap {
            subscriber.tell_missed("null");
        } else {
            subscriber.comment("connected");
        }
        subscriber
    }

    /// The next bytes of the stream, or nothing once the sink is gone and all has been sent.
    pub(super) async fn next(&mut self) -> Option<Bytes> {
        let heartbeat = Instant::now() + self.pace.heartbeat;
        loop {
            if let Some(piece) = self.pieces.pop_front() {
                return Some(piece);
            }
            if !self.text.is_empty() {
                return Some(std::mem::take(&mut self.text).freeze());
            }
            self.flush = None;
            // A filter that passes nothing must not keep the thread.
            tokio::task::consume_budget().await;
            let position = self.position;
            let tick = async {
                self.ticks.as_mut()?.tick().await;
                Some(())
            };
            let behind = async { drop(self.buffer.wait_for(|all| all.end() > position).await) };
            tokio::select! {
                biased;
                Some(()) = tick => self.send_sampled(),
                () = sleep_until(heartbeat) => self.comment("heartbeat"),
                () = behind => self.advance(),
                flush = self.flushes.recv() => {
                    self.flush = flush.ok();
                    self.send_sampled();
                }
                () = self.shared.closing.cancelled() => {
                    // With nothing left to send, the stream ends here.
                    self.sampled.as_ref()?;
                    self.send_sampled();
                }
            }
        }
    }

    fn advance(&mut self) {
        let (missed, events) = self.buffer.borrow().after(self.position, WRITE_LEN);
        if missed > 0 {
            self.position += missed;
            self.client.missed += missed;
            connector::count("udsink_sse_missed_total", &[], missed as usize);
            self.tell_missed(missed);
        }
        for event in events {
            self.position += 1;
            let is_wanted = catch_panic_in(|| (self.filter)(&event.datum));
            let is_wanted = is_wanted.unwrap_or_else(|panic| {
                warn_throttled!(%panic, "a client's filter panicked");
                false
            });
            if !is_wanted {
                self.client.skipped += 1;
            } else if self.ticks.is_none() {
                self.send(self.position, &event);
            } else if self.sampled.replace((self.position, event)).is_some() {
                self.client.skipped += 1;
            }
        }
    }

    fn send_sampled(&mut self) {
        if let Some((number, event)) = self.sampled.take() {
            self.send(number, &event);
        }
    }

    fn send(&mut self, number: u64, event: &Event) {
        self.client.sent += 1;
        if event.lines.len() < WRITE_LEN {
            self.text.extend_from_slice(&event.lines);
        } else {
            let before = std::mem::take(&mut self.text).freeze();
            let pieces = [before, event.lines.clone()].into_iter();
            self.pieces.extend(pieces.filter(|piece| !piece.is_empty()));
        }
        self.end_with_id(number);
    }

    fn tell_missed(&mut self, count: impl Display) {
        let _ = writeln!(self.text, "event: missed\ndata: {count}");
        self.end_with_id(self.position);
    }

    /// With no data, this is no event. But a browser takes its id, and so resumes from here even
    /// if it has had no event for long.
    fn comment(&mut self, text: &str) {
        let _ = writeln!(self.text, ": {text}");
        let unsent = self.sampled.as_ref().map(|(number, _)| number - 1);
        self.end_with_id(unsent.unwrap_or(self.position));
    }

    fn end_with_id(&mut self, position: u64) {
        let _ = writeln!(self.text, "id: {}-{position}\n", self.shared.events.run);
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.slot = None;
        self.shared.subscribers.send_modify(|count| *count -= 1);
        let hook = &self.shared.settings.on_disconnect;
        if let Err(panic) = catch_panic_in(|| hook(&self.client)) {
            warn_throttled!(%panic, "the disconnect hook panicked");
        }
    }
}
