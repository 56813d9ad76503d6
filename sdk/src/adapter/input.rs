use std::{fmt, sync::Arc};

use crate::{Context, Datum, Outcome, Outcomes};

/// A message with its converted value.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Item<T> {
    /// What the converter made of the message.
    pub value: T,
    /// The message itself, for its keys, headers, times and fingerprint.
    pub datum: Datum,
    context: Context,
}

impl<T> Item<T> {
    /// An item with which to test a handler alone. Its context never stops.
    ///
    /// ```
    /// use udsink::{BoxError, Item, Poison, testing};
    ///
    /// async fn store(price: Item<i64>) -> Result<(), BoxError> {
    ///     if price.value < 0 { Err(Poison::new("negative").into()) } else { Ok(()) }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// assert!(store(Item::new(-1, testing::request("-1"))).await.is_err());
    /// # }
    /// ```
    pub fn new(value: T, datum: impl Into<Datum>) -> Self {
        Self::within(Context::default(), value, datum.into())
    }

    /// Puts it in a context, such as a [stoppable](Context::stoppable) one.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// What surrounds the item's batch. [`Context::stoppable`] has an example.
    pub fn context(&self) -> &Context {
        &self.context
    }

    #[inline]
    pub(super) fn within(context: Context, value: T, datum: Datum) -> Self {
        Self {
            value,
            datum,
            context,
        }
    }
}

/// The messages that a [`batch`](crate::batch()) handler gets in one call, in order. It is never
/// empty, and a clone shares them.
pub struct Batch<T> {
    pub(super) whole: Arc<Whole<T>>,
    /// Which of the whole's items these are.
    pub(super) subset: Arc<[usize]>,
}

/// What the chunks and halves of one batch share, so that no value needs to be `Clone`.
pub(super) struct Whole<T> {
    pub(super) items: Vec<Item<T>>,
    /// Each item's index in the engine's batch, which may also have had messages that did not convert.
    pub(super) indices: Vec<usize>,
    pub(super) context: Context,
}

impl<T> Batch<T> {
    /// The messages with their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Item<T>> + DoubleEndedIterator + Clone {
        self.subset.iter().map(|&index| &self.whole.items[index])
    }

    /// The values alone.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> + DoubleEndedIterator + Clone {
        self.iter().map(|item| &item.value)
    }

    /// How many messages there are.
    #[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.subset.len()
    }

    /// An outcome for each value, such as a [`Message`](crate::Message) for the on-success sink.
    pub fn reply<R: Into<Outcome>>(&self, reply: impl FnMut(&T) -> R) -> Outcomes {
        self.values().map(reply).collect()
    }

    /// What surrounds the batch.
    pub fn context(&self) -> &Context {
        &self.whole.context
    }
}

impl<T> Clone for Batch<T> {
    fn clone(&self) -> Self {
        Self {
            whole: self.whole.clone(),
            subset: self.subset.clone(),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
