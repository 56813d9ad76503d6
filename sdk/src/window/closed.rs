use std::{fmt, sync::Arc, vec};

use bytes::Bytes;
use chrono::{DateTime, Utc};

use super::clock::{Clock, date};
use super::rule::Cause;
use super::store::{Due, Store};
use crate::convert::Boxed;
use crate::{BoxError, Datum, Item, Poison};

/// A window that has closed. Everything but its [`attempt`](Self::attempt) is the same on each try.
///
/// Its messages stay on disk, and can be read any number of times until the handler has succeeded.
/// It is cheap to clone.
///
/// ```
/// use udsink::{BoxError, window::Closed};
///
/// async fn write(window: Closed<String>) -> Result<(), BoxError> {
///     let (mut items, mut text) = (window.items(), String::new());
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
/// A period can have several windows, so [`start`](Self::start) alone is no unique name.
pub struct Closed<T> {
    pub(super) due: Arc<Due>,
    pub(super) store: Arc<Store>,
    pub(super) convert: Arc<Boxed<T>>,
}

impl<T> Closed<T> {
    /// A name that no other window has, in any store: use it as the idempotency key.
    ///
    /// It is made of lowercase letters, digits and `-`. A store's ids sort in the order of closing.
    pub fn id(&self) -> &str {
        &self.due.id
    }

    /// The start of its aligned period, or else when its first message arrived.
    pub fn start(&self) -> DateTime<Utc> {
        date(self.due.start)
    }

    /// The end of its period, even if it closed sooner. Under [`Window::count`](super::Window::count),
    /// when it closed.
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

    /// Whether it has none, which needs [`Window::emit_empty`](super::Window::emit_empty).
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
/// An item's datum shares a buffer of up to 256 KiB with its neighbours. To keep a few of many,
/// keep their values, or convert them to [`SinkRequest`](crate::SinkRequest).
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
    /// A message that no longer converts, because the program has changed, is a [`Poison`] error.
    /// The call after that goes on with the next message.
    pub async fn next(&mut self) -> Result<Option<Item<T>>, BoxError> {
        if self.page.len() == 0 && self.unread > 0 {
            self.read_page().await?;
        }
        let Some(encoded) = self.page.next() else {
            return Ok(None);
        };
        let datum = Datum::decode(encoded).map_err(Poison::new)?;
        let value = (self.window.convert)(&datum).map_err(Poison::new)?;
        Ok(Some(Item::new(value, datum)))
    }

    async fn read_page(&mut self) -> Result<(), BoxError> {
        let (window, after) = (self.window.due.row, self.last_row);
        let read = self.window.store.run(move |tx| tx.page(window, after));
        let (page, last_row) = read.await?;
        if page.is_empty() {
            let (id, unread) = (self.window.id(), self.unread);
            let reason = "it has been delivered and deleted, or the store is damaged";
            let error = format!("window {id} lacks {unread} of its messages: {reason}");
            return Err(Poison::new(error).into());
        }
        self.unread = self.unread.saturating_sub(page.len() as u64);
        (self.page, self.last_row) = (page.into_iter(), last_row);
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
