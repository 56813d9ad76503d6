use std::convert::Infallible;
use std::sync::Arc;

use tower::Service;

use super::batch::{BatchSink, batch};
use super::input::Batch;
use crate::delivery::Order;
use crate::{BoxError, Outcomes, Sinker};

/// Adds a time-out and retries to any sinker, by making it the handler of a
/// [`batch`](crate::batch()). You can then also split batches into chunks, and add tower layers.
///
/// ```
/// use std::time::Duration;
/// use udsink::{ResponseType::Failure, testing};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let stuck = udsink::from_fn(|_| std::future::pending());
/// let sink = udsink::layered(stuck).timeout(Duration::from_secs(10));
/// assert_eq!(testing::send(&sink, ["a"]).await.types(), [Failure]);
/// # }
/// ```
///
/// Only the sinker knows which of its messages must stay in order. So it gets one call at a time
/// for each batch, which starts with the first message that is not settled, and its successes
/// stand. To make calls side by side, say what the order is with `.order_by(..)` or `.unordered()`.
///
/// If the sinker panics, the server keeps running. As with any handler, the sinker is called again
/// with each half of the messages. Layers see the sinker's failures as [`Outcomes`] inside `Ok`,
/// and not as errors. To use the sinker elsewhere too, put it in an `Arc`.
pub fn layered(
    sinker: impl Sinker + Send + Sync + 'static,
) -> BatchSink<
    (),
    impl Service<Batch<()>, Response = Outcomes, Error = BoxError, Future: Send> + Clone + Send,
> {
    let sinker = Arc::new(sinker);
    let to_close = sinker.clone();
    let handler = move |batch: Batch<()>| async move {
        let datums = batch.iter().map(|item| item.datum.clone()).collect();
        Ok(sinker.sink_datums(batch.context().datums(datums)).await)
    };
    let mut sink = batch(|_| Ok::<(), Infallible>(()), handler);
    sink.driver.options_mut().order = Order::FromTheFront;
    sink.on_close(move || async move { to_close.close_sink().await })
}
