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
}

impl Context {
    /// Makes a batch that has this context, for a combinator to hand to an inner sinker.
    pub fn datums(&self, datums: Vec<Datum>) -> Datums {
        Datums::new(self.clone(), Arc::new(datums))
    }
}

impl Datums {
    /// The messages, as a vector of your own.
    pub fn into_vec(self) -> Vec<Datum> {
        Arc::unwrap_or_clone(self.all)
    }

    /// The batch's context, which says whether the server is stopping or the engine has gone away.
    pub fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn new(context: Context, all: Arc<Vec<Datum>>) -> Self {
        Self { context, all }
    }

    pub(super) fn share(&self) -> Self {
        Self::new(self.context.clone(), self.all.clone())
    }
}

impl Deref for Datums {
    type Target = [Datum];

    fn deref(&self) -> &[Datum] {
        &self.all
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
