use std::{fmt, sync::Arc};

use crate::delivery::Subset;
use crate::{Context, Datum, Outcome, Outcomes};

/// A message with its converted value.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Item<T> {
    /// What the converter made of the message.
    pub value: T,
    /// The message itself, for its keys, headers, times and identity.
    pub datum: Datum,
    context: Context,
}

impl<T> Item<T> {
    /// Makes an item, for calling a handler directly in a test. Its context never signals a stop.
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

    /// Gives the item a context, such as a [stoppable](Context::stoppable) one.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// The context, which tells a handler that the sink is stopping. [`Context::stoppable`] has an
    /// example.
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
/// empty. Cloning it does not copy the messages.
pub struct Batch<T> {
    /// Shared by the chunks and halves of one batch, so that no value needs to be `Clone`.
    items: Arc<Vec<Item<T>>>,
    part: Subset,
}

impl<T> Batch<T> {
    /// Makes a batch, for calling a handler directly in a test. Returns `None` if there are no
    /// items. Its context is the first item's.
    ///
    /// ```
    /// use udsink::{Batch, Item, testing};
    ///
    /// let items = [3, 4].map(|number| Item::new(number, testing::request(number.to_string())));
    /// assert_eq!(Batch::new(items).unwrap().values().sum::<i32>(), 7);
    /// ```
    pub fn new(items: impl IntoIterator<Item = Item<T>>) -> Option<Self> {
        let items = Arc::new(Vec::from_iter(items));
        (!items.is_empty()).then(|| Self::part_of(&items, Subset::range(0..items.len())))
    }

    pub(super) fn part_of(items: &Arc<Vec<Item<T>>>, part: Subset) -> Self {
        Self {
            items: items.clone(),
            part,
        }
    }

    /// The messages with their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Item<T>> + DoubleEndedIterator + Clone {
        self.part.iter().map(|index| &self.items[index])
    }

    /// The first message. With [partitions](crate::adapter::Adapter::partition_by), it tells which
    /// partition the whole call is for.
    pub fn first(&self) -> &Item<T> {
        &self.items[self.part.first()]
    }

    /// The values alone.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> + DoubleEndedIterator + Clone {
        self.iter().map(|item| &item.value)
    }

    /// How many messages there are.
    #[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.part.len()
    }

    /// An outcome for each value, such as a [`Message`](crate::Message) for the on-success sink.
    pub fn reply<R: Into<Outcome>>(&self, reply: impl FnMut(&T) -> R) -> Outcomes {
        self.values().map(reply).collect()
    }

    /// The context, which tells a handler that the sink is stopping.
    pub fn context(&self) -> &Context {
        self.first().context()
    }
}

impl<T> Clone for Batch<T> {
    fn clone(&self) -> Self {
        Self::part_of(&self.items, self.part.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
