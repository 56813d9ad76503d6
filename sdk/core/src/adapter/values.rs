//! Runs a `batch` whose handler gives each message a new value.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tower::Service;

use super::batch::BatchSink;
use super::input::{Batch, Item};
use super::reply::IntoOutcomes;
use crate::delivery::{Calls, Subset};
use crate::{BoxError, Context, Datum, Outcome, Outcomes};

/// What a [`stage`](crate::stage())'s handler can give for one message: bytes, text, JSON, or a
/// `Result` of one of those.
#[diagnostic::on_unimplemented(
    message = "a stage cannot give a message the value `{Self}`",
    note = "use `Vec<u8>`, `Bytes`, `String` or `serde_json::Value`, or a `Result` of one of them"
)]
pub trait NewValue {
    /// The new value, or the error that concerns this message alone.
    fn into_value(self) -> Result<Bytes, BoxError>;
}

impl NewValue for Bytes {
    fn into_value(self) -> Result<Bytes, BoxError> {
        Ok(self)
    }
}

impl NewValue for Vec<u8> {
    fn into_value(self) -> Result<Bytes, BoxError> {
        Ok(self.into())
    }
}

impl NewValue for String {
    fn into_value(self) -> Result<Bytes, BoxError> {
        Ok(self.into())
    }
}

impl NewValue for serde_json::Value {
    fn into_value(self) -> Result<Bytes, BoxError> {
        self.to_string().into_value()
    }
}

impl<V: NewValue, E: Into<BoxError>> NewValue for Result<V, E> {
    fn into_value(self) -> Result<Bytes, BoxError> {
        self.map_err(Into::into)?.into_value()
    }
}

impl<T, S> BatchSink<T, S> {
    /// Calls the handler, and gives the messages' outcomes. Each new value goes to `keep` as soon as
    /// it is there, with its message's index.
    pub(crate) async fn new_values<V: NewValue>(
        &self,
        datums: &[Datum],
        context: &Context,
        keep: impl FnMut(usize, Bytes),
    ) -> Outcomes
    where
        S: Service<Batch<T>, Response = Vec<V>, Error: Into<BoxError>>,
    {
        let keep = &Mutex::new(keep);
        let calls = |items, indices: &[usize]| Values {
            items: Arc::new(items),
            indices: indices.to_vec(),
            context,
            keep,
        };
        self.intake.run(datums, context, &self.driver, calls).await
    }

    pub(crate) async fn close(&self) {
        self.on_close.run().await;
    }
}

struct Values<'a, T, K> {
    items: Arc<Vec<Item<T>>>,
    indices: Vec<usize>,
    context: &'a Context,
    keep: &'a Mutex<K>,
}

impl<T, K: FnMut(usize, Bytes), V: NewValue> Calls<Vec<V>> for Values<'_, T, K> {
    type Request = Batch<T>;
    type Results = Vec<Result<Outcome, BoxError>>;

    fn request(&self, part: &Subset) -> Result<Batch<T>, BoxError> {
        Ok(Batch::part_of(&self.items, part.clone()))
    }

    fn results(&self, values: Vec<V>, part: &Subset) -> Self::Results {
        if values.len() != part.len() {
            let failure = self.context.miscount(values.len(), part.len());
            return failure.into_results(part.len());
        }
        let mut keep = self.keep.lock();
        let result = |(value, at): (V, usize)| {
            keep(self.indices[at], value.into_value()?);
            Ok(Outcome::success())
        };
        values.into_iter().zip(part.iter()).map(result).collect()
    }
}
