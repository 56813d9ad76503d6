use std::convert::Infallible;
use std::sync::Arc;

use tower::Service;

use super::{Batch, BatchSink, batch};
use crate::{BoxError, Outcomes, Sinker};

/// Makes any sinker the handler of a [`batch`], so that it can take layers and chunks.
///
/// ```
/// # fn wrap(sinker: impl udsink::Sinker + Send + Sync + 'static) {
/// use std::time::Duration;
/// use tower::timeout::TimeoutLayer;
///
/// let sink = udsink::layered(sinker).layer(TimeoutLayer::new(Duration::from_secs(10)));
/// # }
/// ```
///
/// The sinker is called once the whole batch has arrived, and its panic only fails the batch. The
/// layers see its failures as [`Outcomes`] inside `Ok`.
pub fn layered(
    sinker: impl Sinker + Send + Sync,
) -> BatchSink<
    (),
    impl Service<Batch<()>, Response = Outcomes, Error = BoxError, Future: Send> + Clone + Send,
> {
    let sinker = Arc::new(sinker);
    batch(
        |_| Ok::<(), Infallible>(()),
        |batch: Batch<()>| async move {
            let datums = batch.iter().map(|item| item.datum.clone()).collect();
            Ok(sinker.sink_datums(batch.context().datums(datums)).await)
        },
    )
}
