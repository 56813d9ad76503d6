use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tower::Service;

use super::branch;
use super::retry_memory::{Memory, Weight};
use crate::adapter::{Adapter, BatchSink, NewValue};
use crate::connector::guarded;
use crate::sinker::held_back;
use crate::{Batch, BoxError, Datum, Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};

const MEMORY_BYTES: usize = 128 << 20;

/// A step in front of a sinker, which gives each message a new value.
///
/// Use it for work that a converter cannot do because it must wait, such as a look-up or a call to
/// an embedding API. The handler gets messages as that of a [`batch`](crate::batch()) does, and
/// returns a `Vec` with [a new value](NewValue) for each. It may return any error that such a
/// handler may. The methods of [`Adapter`] set its own call size, concurrency and time-out, and
/// [`then`](Adapter::then) names the sinker that gets the new values.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{Batch, BoxError, convert, testing};
///
/// # async fn look_up(id: i64) -> Result<String, BoxError> { Ok(format!("customer {id}")) }
/// async fn names(ids: Batch<i64>) -> Result<Vec<String>, BoxError> {
///     let mut names = Vec::new();
///     for &id in ids.values() {
///         names.push(look_up(id).await?);
///     }
///     Ok(names)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let store = udsink::each(convert::utf8, async |name| Ok(assert_eq!(name.value, "customer 7")));
/// let sink = udsink::stage(convert::i64, names).chunks(64, 1 << 20).then(store);
/// assert_eq!(testing::send(&sink, ["7", "seven"]).await.types(), [Success, FallBack]);
/// # }
/// ```
///
/// A message keeps its id, keys, headers, times and [identity](Datum::identity). A dead letter has
/// the original value, so a replay goes through the stage again.
///
/// While the next sinker retries a message, the handler does not see it again: new values are
/// remembered in up to 128 MiB of memory. The handler may get messages in any order, but the next
/// sinker gets them in theirs. So a message that the handler keeps failing holds back all that came
/// after it.
pub fn stage<T, E, F, Fut, V>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> BatchSink<
    T,
    impl Service<Batch<T>, Response = Vec<V>, Error = BoxError, Future = Fut> + Clone + Send,
>
where
    E: Into<BoxError>, // If the converter is a closure, wrap it in `convert::from_fn(..)`.
    F: FnOnce(Batch<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<Vec<V>, BoxError>> + Send,
    V: NewValue,
{
    crate::batch_service(convert, crate::adapter::service_of(handler))
}

impl<T, S> Adapter<T, S, Batch<T>> {
    /// Ends a [`stage`] with the sinker that gets its new values. That may be another stage.
    pub fn then<V, N>(self, next: N) -> impl Sinker + Send + Sync + use<T, S, V, N>
    where
        T: Send + Sync,
        S: Service<Batch<T>, Response = Vec<V>, Error: Into<BoxError>, Future: Send> + Send,
        V: NewValue,
        N: Sinker + Send + Sync,
    {
        Stage {
            // Order is kept on the way to the next sinker, with no second call of the handler.
            adapter: self.unordered(),
            next,
            memory: Mutex::new(Memory::new(MEMORY_BYTES)),
        }
    }
}

struct Stage<T, S, N> {
    adapter: BatchSink<T, S>,
    next: N,
    memory: Mutex<Memory<Datum>>,
}

impl Weight for Datum {
    fn weight(&self) -> usize {
        self.encoded().len()
    }
}

#[async_trait]
impl<T, S, V, N> Sinker for Stage<T, S, N>
where
    T: Send + Sync,
    S: Service<Batch<T>, Response = Vec<V>, Error: Into<BoxError>, Future: Send> + Send,
    V: NewValue,
    N: Sinker + Send + Sync,
{
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context();
        let mut staged = self.memory.lock().take_all(&datums);
        let mut new = Vec::new();
        for (index, remembered) in staged.iter_mut().enumerate() {
            match remembered {
                // The retry has its own count and trace.
                Some(old) => *old = datums[index].with_value(old.value()),
                None => new.push(index),
            }
        }
        let mut staged = Memory::keep_on_drop(&self.memory, &datums, staged);

        let unseen: Vec<_> = new.iter().map(|&index| datums[index].clone()).collect();
        let keep =
            |at: usize, value: Bytes| staged.entries[new[at]] = Some(unseen[at].with_value(&value));
        let handled = self.adapter.new_values(&unseen, context, keep).await;
        let mut outcomes = vec![Outcome::success(); datums.len()];
        for (&index, outcome) in new.iter().zip(handled) {
            outcomes[index] = outcome;
        }

        // Only the next sinker knows which messages must stay in order, so it gets no gap.
        let gap = outcomes
            .iter()
            .position(Outcome::is_failure)
            .unwrap_or(datums.len());
        let passed = staged.entries[..gap].iter().flatten().cloned().collect();
        let mut answers = guarded(&self.next, context, passed).await.into_iter();
        let held_back = std::cell::LazyCell::new(held_back);
        for (outcome, entry) in outcomes.iter_mut().zip(&staged.entries) {
            if entry.is_some() {
                *outcome = answers.next().unwrap_or_else(|| held_back.clone());
            }
        }
        staged.forget_settled(&outcomes);
        outcomes.into()
    }

    async fn close_sink(&self) {
        self.adapter.close().await;
        branch::close(&self.next).await;
    }
}
