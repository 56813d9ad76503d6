use std::ops::Deref;
use std::sync::Arc;

use super::context::Context;
use crate::datum::Datum;

/// One whole batch, with its [`Context`]. It dereferences to a slice of [`Datum`]s.
///
/// To make a batch for another sinker, collect an iterator of datums, or call `into` on a
/// `Vec<Datum>`:
///
/// ```
/// use udsink::{Datum, Datums, Sinker, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let numbers = udsink::each(convert::i64, async |_| Ok(()));
/// let messages: Vec<Datum> = vec![testing::request("7").into(), testing::request("").into()];
///
/// let not_empty: Datums = messages.iter().filter(|it| !it.value().is_empty()).cloned().collect();
/// assert_eq!(numbers.sink_datums(not_empty).await.len(), 1);
/// assert_eq!(numbers.sink_datums(messages.into()).await.len(), 2);
/// # }
/// ```
///
/// A batch that you make inside a sinker inherits the context of the batch being handled. So the
/// other sinker also learns when the server is stopping. A task that you spawn inherits no context,
/// so make the batch there with [`Context::datums`].
#[derive(Debug)]
pub struct Datums {
    context: Context,
    /// The server keeps the batch too, to make its results from.
    all: Arc<Vec<Datum>>,
    /// How many [`Datums::next`] has taken.
    taken: usize,
}

/// The engine has gone away. It will send the whole batch again, and nobody will read the outcomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the engine went away")]
#[non_exhaustive]
pub struct Lost;

impl Context {
    /// Makes a batch that has this context, for a combinator to hand to an inner sinker.
    pub fn datums(&self, datums: Vec<Datum>) -> Datums {
        Datums::new(self.clone(), Arc::new(datums))
    }
}

impl Datums {
    /// The messages, as a vector of your own.
    pub fn into_vec(self) -> Vec<Datum> {
        let mut all = Arc::unwrap_or_clone(self.all);
        all.drain(..self.taken);
        all
    }

    /// Like [`into_vec`](Self::into_vec), but returns [`Lost`] if the engine has gone away. It
    /// never waits, because the whole batch has already arrived.
    pub async fn collect(self) -> Result<Vec<Datum>, Lost> {
        match self.context.is_lost() {
            true => Err(Lost),
            false => Ok(self.into_vec()),
        }
    }

    /// Takes the first message off the batch, or returns [`Lost`] if the engine has gone away. It
    /// never waits, because the whole batch has already arrived.
    pub async fn next(&mut self) -> Result<Option<Datum>, Lost> {
        if self.context.is_lost() {
            return Err(Lost);
        }
        Ok(self.first().cloned().inspect(|_| self.taken += 1))
    }

    /// The batch's context, which says whether the server is stopping or the engine has gone away.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn new(context: Context, all: Arc<Vec<Datum>>) -> Self {
        Self {
            context,
            all,
            taken: 0,
        }
    }

    pub(super) fn share(&self) -> Self {
        let (context, all) = (self.context.clone(), self.all.clone());
        Self {
            context,
            all,
            ..*self
        }
    }
}

impl Deref for Datums {
    type Target = [Datum];

    fn deref(&self) -> &[Datum] {
        &self.all[self.taken..]
    }
}

impl From<Vec<Datum>> for Datums {
    fn from(datums: Vec<Datum>) -> Self {
        Context::current().datums(datums)
    }
}

impl FromIterator<Datum> for Datums {
    fn from_iter<I: IntoIterator<Item = Datum>>(datums: I) -> Self {
        Vec::from_iter(datums).into()
    }
}
