//! The buffer of events.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use chrono::Utc;
use tokio::sync::watch;
use udsink_core::{BoxError, Datum, Poison};

const MAX_EVENT: usize = 16 << 20;
/// What a buffered event costs beyond its bytes.
const OVERHEAD: usize = 256;
/// The most events that a client takes at a time, which bounds how long it holds the lock.
const STEP: usize = 256;

pub(super) struct Event {
    /// For the clients' filters.
    pub(super) datum: Datum,
    /// Its `data` lines.
    pub(super) lines: Bytes,
}

impl Event {
    pub(super) fn new(datum: &Datum, data: &[u8]) -> Result<Self, BoxError> {
        let text = str::from_utf8(data).map_err(|error| {
            Poison::new(format!("an event must be UTF-8: {error}")).kind("invalid_utf8")
        })?;
        let mut lines = Vec::new();
        // A reader ends a line at each of these, and so each needs a prefix after it.
        for line in text.split("\r\n").flat_map(|part| part.split(['\r', '\n'])) {
            let line = [b"data: ", line.as_bytes(), b"\n"];
            let len = line.iter().map(|part| part.len()).sum();
            if lines.len() + len > MAX_EVENT {
                let text = format!("the event has over {} MiB", MAX_EVENT >> 20);
                return Err(Poison::new(text).kind("too_large").into());
            }
            lines.reserve(len);
            line.iter().for_each(|part| lines.extend_from_slice(part));
        }
        Ok(Self {
            // A copy, because the original pins a whole buffer of the transport.
            datum: Datum::decode(Bytes::copy_from_slice(datum.encoded()))?,
            lines: lines.into_boxed_slice().into(),
        })
    }

    fn cost(&self) -> usize {
        OVERHEAD + self.lines.len() + self.datum.encoded().len()
    }
}

/// Events are numbered from 1. A *position* is the number of the last event that a client is done
/// with, and an id is a position with the name of this run in front.
pub(super) struct Events {
    pub(super) run: String,
    capacity: usize,
    buffer: watch::Sender<Buffer>,
}

#[derive(Default)]
pub(super) struct Buffer {
    /// The position before the first event.
    start: u64,
    events: VecDeque<Arc<Event>>,
    cost: usize,
}

/// Where a client starts.
pub(super) struct Start {
    pub(super) position: u64,
    /// Its last event is of another run, so nobody knows how many it has missed.
    pub(super) has_gap: bool,
}

impl Events {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            run: format!("{:x}", Utc::now().timestamp_micros()),
            capacity,
            buffer: watch::Sender::default(),
        }
    }

    pub(super) fn publish(&self, events: impl ExactSizeIterator<Item = Arc<Event>>) {
        let batch = events.len();
        self.buffer.send_modify(|buffer| {
            for event in events {
                buffer.cost += event.cost();
                buffer.events.push_back(event);
            }
            while buffer.cost > self.capacity && buffer.events.len() > batch {
                buffer.cost -= buffer.events.pop_front().map_or(0, |event| event.cost());
                buffer.start += 1;
            }
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Buffer> {
        self.buffer.subscribe()
    }

    /// Nothing, if the id cannot be one of ours.
    pub(super) fn start(&self, last_id: Option<&str>) -> Option<Start> {
        let buffer = self.buffer.borrow();
        let Some(id) = last_id.filter(|id| !id.is_empty()) else {
            return Some(Start {
                position: buffer.end(),
                has_gap: false,
            });
        };
        let (run, position) = id.split_once('-')?;
        let position = position.parse().ok()?;
        if run != self.run {
            return Some(Start {
                position: buffer.start,
                has_gap: true,
            });
        }
        (position <= buffer.end()).then_some(Start {
            position,
            has_gap: false,
        })
    }
}

impl Buffer {
    pub(super) fn end(&self) -> u64 {
        self.start + self.events.len() as u64
    }

    /// How many of the events after `position` are gone, and the next ones, of about `bytes`.
    pub(super) fn after(&self, position: u64, bytes: usize) -> (u64, Vec<Arc<Event>>) {
        let skip = position.saturating_sub(self.start) as usize;
        let mut taken = 0;
        let events = self.events.range(skip..).take(STEP).take_while(|event| {
            let has_room = taken < bytes;
            taken += event.lines.len();
            has_room
        });
        let missed = self.start.saturating_sub(position);
        (missed, events.cloned().collect())
    }
}
