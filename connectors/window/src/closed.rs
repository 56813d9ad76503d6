use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, sync::Arc, vec};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use udsink_core::convert::Boxed;
use udsink_core::{BoxError, Datum, ErrorClass, Item, Poison};

use super::clock::{Clock, date};
use super::recheck::{KIND, NO_LONGER_CONVERTS};
use super::rule::Cause;
use super::store::{Due, Store};

/// About how many bytes of a window are read at a time.
const PAGE: usize = 1 << 20;

/// A window that has closed.
///
/// Each try gets the same id, period and messages. The one exception is a message that no longer
/// converts because the program has changed, which is taken out and kept in the store.
///
/// Its messages stay on disk, and can be read any number of times until the handler has succeeded.
/// It is cheap to clone.
///
/// ```
/// use udsink::{BoxError, window::Closed};
///
/// async fn write(window: Closed<String>) -> Result<(), BoxError> {
///     let mut items = window.items();
///     let mut text = String::new();
///     while let Some(item) = items.next().await? {
///         text += &item.value;
///     }
///     // A second delivery has the same name and contents, so it replaces the first.
///     let mut file = tokio::fs::File::create(format!("/data/out/{}.txt", window.id())).await?;
///     tokio::io::AsyncWriteExt::write_all(&mut file, text.as_bytes()).await?;
///     // The window is deleted after `Ok`.
///     Ok(file.sync_all().await?)
/// }
/// ```
///
/// Name what you write after the window's [`id`](Self::id). Its [`start`](Self::start) is not unique,
/// because a period has several windows whenever one closes early, as it does when the sink stops.
pub struct Closed<T> {
    pub(super) due: Arc<Due>,
    pub(super) store: Arc<Store>,
    pub(super) convert: Arc<Boxed<T>>,
    /// Set when a message fails to convert during this try.
    pub(super) missed_a_message: Arc<AtomicBool>,
}

impl<T> Closed<T> {
    /// A name that no other window has: use it as the idempotency key.
    ///
    /// It stays the same over the window's retries. It is also unique across stores, even if one is
    /// a copy or a restored backup of another. It is made of lowercase letters, digits and `-`, and
    /// the ids of one store sort in the order in which the windows closed.
    pub fn id(&self) -> &str {
        &self.due.id
    }

    /// The start of its period. If the rule has no aligned periods, this is when its first message
    /// arrived.
    pub fn start(&self) -> DateTime<Utc> {
        date(self.due.start)
    }

    /// The end of its period, even if it closed sooner. Under [`Window::count`](super::Window::count),
    /// this is when it closed.
    pub fn end(&self) -> DateTime<Utc> {
        date(self.due.end)
    }

    /// Why it closed.
    pub fn cause(&self) -> Cause {
        self.due.cause
    }

    /// How many messages it has.
    pub fn len(&self) -> u64 {
        self.due.len
    }

    /// Whether it has no messages. That happens only with
    /// [`Window::emit_empty`](super::Window::emit_empty).
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Which try this is, from 1. A try that a restart cut short counts.
    pub fn attempt(&self) -> u32 {
        self.due.attempt
    }

    /// Its messages, in the order of their arrival.
    pub fn items(&self) -> Items<T> {
        Items {
            window: self.clone(),
            page: Vec::new().into_iter(),
            last_row: 0,
            unread: self.len(),
        }
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.store.options.clock
    }
}

impl<T> Clone for Closed<T> {
    fn clone(&self) -> Self {
        Self {
            due: self.due.clone(),
            store: self.store.clone(),
            convert: self.convert.clone(),
            missed_a_message: self.missed_a_message.clone(),
        }
    }
}

impl<T> fmt::Debug for Closed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closed")
            .field("id", &self.id())
            .field("period", &(self.start()..self.end()))
            .field("cause", &self.cause())
            .field("len", &self.len())
            .field("attempt", &self.attempt())
            .finish()
    }
}

/// A window's messages, read from disk about 1 MiB at a time.
///
/// An item's datum shares a buffer of up to 256 KiB with the messages beside it, and keeps that
/// buffer alive. To keep a few items out of many, keep only their values, or convert their datums
/// to [`SinkRequest`](udsink_core::SinkRequest).
pub struct Items<T> {
    window: Closed<T>,
    page: vec::IntoIter<Bytes>,
    last_row: i64,
    /// How many are still on disk.
    unread: u64,
}

impl<T> Items<T> {
    /// The next message, or `None` after the last. It is safe to cancel.
    ///
    /// Pass an error on with `?`. Messages that no longer convert have already been taken out of
    /// the window. If one fails to convert here all the same, this try at the window fails, even if
    /// the handler returns `Ok`, and the next try is without that message. One that the converter
    /// now [skips](udsink_core::Skip) is passed over.
    pub async fn next(&mut self) -> Result<Option<Item<T>>, BoxError> {
        loop {
            if self.page.len() == 0 && self.unread > 0 {
                self.read_page().await?;
            }
            let Some(encoded) = self.page.next() else {
                return Ok(None);
            };
            let Ok(datum) = Datum::decode(encoded) else {
                break;
            };
            match (self.window.convert)(&datum) {
                Ok(value) => return Ok(Some(Item::new(value, datum))),
                Err(error) if ErrorClass::of(&*error) == ErrorClass::Skip => {}
                Err(_) => break,
            }
        }
        self.window.missed_a_message.store(true, Ordering::Relaxed);
        Err(Poison::new(NO_LONGER_CONVERTS).kind(KIND).into())
    }

    async fn read_page(&mut self) -> Result<(), BoxError> {
        let window = self.window.due.row;
        let after = self.last_row;
        let read = self
            .window
            .store
            .run(move |tx| tx.page(window, after, PAGE));
        let (page, last_row) = read.await?;
        if page.is_empty() {
            let id = self.window.id();
            let unread = self.unread;
            let reason = "it has been delivered and deleted, or the store is damaged";
            let error = format!("window {id} lacks {unread} of its messages: {reason}");
            return Err(Poison::new(error).kind("messages_missing").into());
        }
        self.unread = self.unread.saturating_sub(page.len() as u64);
        self.page = page.into_iter();
        self.last_row = last_row;
        Ok(())
    }
}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items")
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
