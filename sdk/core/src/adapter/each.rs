use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tower::Service;

use super::builder::{Adapter, service_of};
use super::input::Item;
use super::intake::Intake;
use crate::delivery::{Calls, Options, Subset};
use crate::{BoxError, Datum, Datums, Outcome, Outcomes};
use crate::{Response, SinkRequest, Sinker};

/// A sinker for a destination that takes one message in a call.
///
/// The handler writes the message and says what happened. The sink does the rest: it gives each
/// call 60 s, tries again what failed, and keeps the messages of one key in order. It makes one
/// call at a time for each stream, until you set a concurrency with a method of [`Adapter`].
///
/// ```
/// use udsink::ResponseType::Success;
/// use udsink::{Item, Throttled, convert, testing};
///
/// # async fn post(_: &str) -> std::io::Result<u16> { Ok(200) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::each(convert::utf8, async |line: Item<String>| {
///     match post(&line.value).await? {
///         200..300 => Ok(()),
///         429 => Err(Throttled::new("too many requests").into()),
///         status => Err(format!("the service answered {status}").into()),
///     }
/// })
/// .adaptive_concurrency(64);
///
/// assert_eq!(testing::send(&sink, ["a", "b"]).await.types(), [Success; 2]);
/// # }
/// ```
///
/// `Ok(())` is success. `Ok` of a [`Message`](crate::Message) also sends that to the on-success
/// sink, and an [`Outcome`] covers the other cases. A [`Poison`](crate::Poison) error sends the
/// message to the fallback sink. After any other error, or a panic, the message is tried again, and
/// the later messages with the same keys wait for it.
///
/// The closure is cloned for each call. Write `async move` to capture a client. If the client is
/// not cheap to clone, put it in an `Arc`. The converter runs again for each retry, because the
/// handler takes ownership of the value.
pub fn each<T, E, F, Fut, R>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> EachSink<T, impl Service<Item<T>, Response = R, Error = BoxError, Future = Fut> + Clone + Send>
where
    E: Into<BoxError>, // If the converter is a closure, wrap it in `convert::from_fn(..)`.
    F: FnOnce(Item<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<R, BoxError>> + Send,
    R: Into<Outcome>,
{
    each_service(convert, service_of(handler))
}

/// Like [`each`], but the handler is a tower service. Its error may be any type that converts to
/// [`BoxError`].
pub fn each_service<T, E, S>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> EachSink<T, S>
where
    E: Into<BoxError>, // If the converter is a closure, wrap it in `convert::from_fn(..)`.
    S: Service<Item<T>>,
{
    Adapter::new(convert, service, Options::new(1))
}

/// The sinker that [`each`] makes.
pub type EachSink<T, S> = Adapter<T, S, Item<T>>;

#[async_trait]
impl<T, S> Sinker for EachSink<T, S>
where
    T: Send,
    S: Service<Item<T>, Response: Into<Outcome>, Error: Into<BoxError>, Future: Send> + Send,
{
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context();
        let calls = |items: Vec<Item<T>>, indices: &[usize]| Singles {
            unsent: Mutex::new(items.into_iter().map(Some).collect()),
            indices: indices.to_vec(),
            datums: &datums,
            intake: &self.intake,
        };
        self.intake.run(&datums, context, &self.driver, calls).await
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

struct Singles<'a, T> {
    /// Each item until the handler takes it, and its index in `datums`.
    unsent: Mutex<Vec<Option<Item<T>>>>,
    indices: Vec<usize>,
    datums: &'a Datums,
    intake: &'a Intake<T>,
}

impl<T, R: Into<Outcome>> Calls<R> for Singles<'_, T> {
    type Request = Item<T>;
    type Results = [Result<Outcome, BoxError>; 1];

    fn request(&self, part: &Subset) -> Result<Item<T>, BoxError> {
        if let Some(item) = self.unsent.lock()[part.first()].take() {
            return Ok(item);
        }
        let datum = &self.datums[self.indices[part.first()]];
        self.intake.convert_again(datum, self.datums.context())
    }

    fn results(&self, reply: R, _: &Subset) -> Self::Results {
        [Ok(reply.into())]
    }
}
