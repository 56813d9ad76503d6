use std::fmt;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tower::{Layer, Service};

use super::builder::{driver_methods, service_of};
use super::input::Item;
use crate::convert::{self, Boxed};
use crate::delivery::{Calls, Concurrency, Driver, Messages, Subset};
use crate::sinker::OnClose;
use crate::{BoxError, Context, Datum, Datums, OnPoison, Outcome, Outcomes};
use crate::{Response, SinkRequest, Sinker};

/// A sinker for a destination that takes one message in a call.
///
/// The handler says what happened, and the [builder's methods](EachSink) say what to do about that.
///
/// ```
/// use udsink::ResponseType::Success;
/// use udsink::{Item, Retry, Throttled, convert, testing};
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
/// .adaptive_concurrency(64)
/// .retry(Retry::default());
///
/// assert_eq!(testing::send(&sink, ["a", "b"]).await.types(), [Success; 2]);
/// # }
/// ```
///
/// `Ok(())` is success, `Ok` of a [`Message`](crate::Message) is on-success, and an [`Outcome`]
/// covers the rest. A [`Poison`](crate::Poison) error sends the message to the fallback sink. Any
/// other error, or a panic, fails it, and holds back the later messages with the same keys, so that
/// the retry cannot reorder them.
///
/// # Traps
///
/// - **One message goes at a time,** over all streams, until a concurrency is set. Messages with the
///   same keys go one by one even then, unless the sink is [`unordered`](EachSink::unordered).
/// - **The closure is cloned for each call.** What it captures should be cheap to clone, and what it
///   changes in its own copy is lost.
/// - **The converter runs for each try,** because the handler takes the value away.
pub fn each<T, E, F, Fut, R>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    handler: F,
) -> EachSink<T, impl Service<Item<T>, Response = R, Error = BoxError, Future = Fut> + Clone + Send>
where
    E: Into<BoxError>,
    F: FnOnce(Item<T>) -> Fut + Clone + Send,
    Fut: Future<Output = Result<R, BoxError>> + Send,
    R: Into<Outcome>,
{
    each_service(convert, service_of(handler))
}

/// Like [`each`], from a tower service, whose error may be of any type.
pub fn each_service<T, E: Into<BoxError>, S: Service<Item<T>>>(
    convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    service: S,
) -> EachSink<T, S> {
    EachSink {
        convert: convert::boxed(convert),
        driver: Driver::new(service, 1, Concurrency::Fixed(1)),
        on_close: OnClose::default(),
    }
}

/// The sinker that [`each`] makes.
#[must_use]
pub struct EachSink<T, S> {
    convert: Boxed<T>,
    driver: Driver<S>,
    on_close: OnClose,
}

impl<T, S> EachSink<T, S> {
    driver_methods!();

    /// Wraps each call of the handler in a tower layer. A later layer goes around an earlier one,
    /// and retries go around them all.
    pub fn layer<L: Layer<S>>(self, layer: L) -> EachSink<T, L::Service> {
        EachSink {
            convert: self.convert,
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
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let unconverted = Unconverted {
            datums,
            convert: &self.convert,
            on_poison: self.driver.options().on_poison,
            context: &context,
        };
        self.driver.deliver(&unconverted, &context).await
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

/// A batch whose messages are converted one by one, as they are sent.
struct Unconverted<'a, T> {
    datums: Vec<Datum>,
    convert: &'a Boxed<T>,
    on_poison: OnPoison,
    context: &'a Context,
}

impl<T> Messages for Unconverted<'_, T> {
    fn len(&self) -> usize {
        self.datums.len()
    }

    fn datum(&self, index: usize) -> &Datum {
        &self.datums[index]
    }
}

impl<T, R: Into<Outcome>> Calls<R> for Unconverted<'_, T> {
    type Request = Item<T>;
    type Results = [Result<Outcome, BoxError>; 1];

    fn request(&self, part: &Subset) -> Result<Item<T>, Outcome> {
        let datum = &self.datums[part.first()];
        let value = self.on_poison.convert(self.convert, datum)?;
        Ok(Item::within(self.context.clone(), value, datum.clone()))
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
