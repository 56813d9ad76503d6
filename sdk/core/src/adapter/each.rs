use std::fmt;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tower::{Layer, Service};

use super::builder::{handler_methods, service_of};
use super::input::Item;
use super::intake::{Intake, Plan};
use crate::delivery::{Calls, Driver, Messages, Options, Subset};
use crate::sinker::OnClose;
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes, convert};
use crate::{Response, SinkRequest, Sinker};

/// A sinker for a destination that takes one message in a call.
///
/// The handler writes the message and says what happened. The sink does the rest: it gives each
/// call 60 s, tries again what failed, and keeps the messages of one key in order. It makes one
/// call at a time for each stream, until you set a concurrency with a method of [`EachSink`].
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
    EachSink {
        intake: Intake::new(convert::boxed(convert)),
        driver: Driver::new(service, Options::new(1)),
        on_close: OnClose::default(),
    }
}

/// The sinker that [`each`] makes.
#[must_use]
pub struct EachSink<T, S> {
    intake: Intake<T>,
    driver: Driver<S>,
    on_close: OnClose,
}

impl<T, S> EachSink<T, S> {
    handler_methods!();

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one,
    /// and the time-out and the retries go around them all.
    pub fn layer<L: Layer<S>>(self, layer: L) -> EachSink<T, L::Service> {
        EachSink {
            intake: self.intake,
            driver: self.driver.layer(layer),
            on_close: self.on_close,
        }
    }
}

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
        let (items, plan) = self.intake.prepare(&datums, context, &self.driver);
        let converted = Converted {
            datums: items.iter().map(|item| item.datum.clone()).collect(),
            unsent: Mutex::new(items.into_iter().map(Some).collect()),
            plan: &plan,
            intake: &self.intake,
            context,
        };
        let delivery = self.driver.deliver(&converted, &plan.partitions, context);
        let outcomes = delivery.await;
        drop(converted);
        plan.finish(outcomes, &self.driver, context).await
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

/// The messages of a batch that converted.
struct Converted<'a, T> {
    datums: Vec<Datum>,
    /// Each item, until the handler takes it.
    unsent: Mutex<Vec<Option<Item<T>>>>,
    plan: &'a Plan,
    intake: &'a Intake<T>,
    context: &'a Context,
}

impl<T> Messages for Converted<'_, T> {
    fn datum(&self, index: usize) -> &Datum {
        &self.datums[index]
    }

    fn order_key(&self, index: usize) -> Option<u64> {
        self.plan.order_key(index, self.datum(index))
    }
}

impl<T, R: Into<Outcome>> Calls<R> for Converted<'_, T> {
    type Request = Item<T>;
    type Results = [Result<Outcome, BoxError>; 1];

    fn request(&self, part: &Subset) -> Result<Item<T>, BoxError> {
        let unsent = self.unsent.lock()[part.first()].take();
        let again = || (self.intake).convert_again(self.datum(part.first()), self.context);
        unsent.map_or_else(again, Ok)
    }

    fn request_of(&self, datum: &Datum) -> Result<Item<T>, BoxError> {
        self.intake.convert_again(datum, self.context)
    }

    fn results(&self, reply: R, _: usize) -> Self::Results {
        [Ok(reply.into())]
    }
}

impl<T, S> fmt::Debug for EachSink<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EachSink")
            .field(self.driver.options())
            .finish()
    }
}
