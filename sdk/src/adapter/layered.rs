use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{self, Poll, ready};

use futures_util::future::BoxFuture;
use tower::Service;

use super::batch::{BatchSink, batch_service};
use super::close_signal::{CloseSignal, Stage};
use super::input::Batch;
use crate::{BoxError, Outcomes, Sinker};

/// Makes any sinker the handler of a [`batch`](crate::batch()), so that it can take layers, chunks
/// and retries.
///
/// ```
/// use std::time::Duration;
/// use tower::timeout::TimeoutLayer;
/// use udsink::{ResponseType::Failure, testing};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let stuck = udsink::from_fn(|_| std::future::pending());
/// let sink = udsink::layered(stuck).layer(TimeoutLayer::new(Duration::from_secs(10)));
/// assert_eq!(testing::send(&sink, ["a"]).await.types(), [Failure]);
/// # }
/// ```
///
/// The sinker is called once the whole batch has arrived. Its panic does not stop the server: the
/// call is halved, as for any handler.
///
/// # Traps
///
/// - The layers see the sinker's failures as [`Outcomes`] inside `Ok`, and not as errors.
/// - [`Sinker::close_sink`] reaches the sinker through `poll_ready`. Behind a layer that does not
///   pass that on, such as tower's `Buffer`, close it in [`on_close`](BatchSink::on_close).
pub fn layered<'a>(
    sinker: impl Sinker + Send + Sync + 'a,
) -> BatchSink<
    (),
    impl Service<Batch<()>, Response = Outcomes, Error = BoxError, Future: Send> + Clone + Send,
> {
    let signal = CloseSignal::default();
    let inner = Inner::<'a> {
        sinker: Arc::new(sinker),
        signal: signal.clone(),
        closing: Arc::default(),
    };
    let mut sink = batch_service(|_| Ok::<(), Infallible>(()), inner);
    sink.inner_sinker = Some(signal);
    sink
}

#[derive(Clone)]
struct Inner<'a> {
    sinker: Arc<dyn Sinker + Send + Sync + 'a>,
    signal: CloseSignal,
    closing: Arc<Mutex<Option<BoxFuture<'a, ()>>>>,
}

impl<'a> Service<Batch<()>> for Inner<'a> {
    type Response = Outcomes;
    type Error = BoxError;
    type Future = BoxFuture<'a, Result<Outcomes, BoxError>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        let mut closing = self.closing.lock().unwrap_or_else(PoisonError::into_inner);
        if self.signal.get() == Stage::Asked {
            let sinker = self.sinker.clone();
            *closing = Some(Box::pin(async move { sinker.close_sink().await }));
            self.signal.set(Stage::Closing);
        }
        if let (Stage::Closing, Some(future)) = (self.signal.get(), &mut *closing) {
            ready!(future.as_mut().poll(cx));
            self.signal.set(Stage::Idle);
        }
        *closing = None;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, batch: Batch<()>) -> Self::Future {
        let datums = batch.iter().map(|item| item.datum.clone()).collect();
        let (sinker, datums) = (self.sinker.clone(), batch.context().datums(datums));
        Box::pin(async move { Ok(sinker.sink_datums(datums).await) })
    }
}
