//! Fills the channel that [`Sinker::sink`](crate::Sinker::sink) reads.

use tokio::sync::mpsc;

use super::datums::Datums;
use crate::SinkRequest;

/// Runs `handler` with a channel that gives the whole batch, and then closes.
pub(super) async fn with_input<F: Future>(
    batch: Datums,
    handler: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> F::Output {
    let (sender, input) = mpsc::channel(batch.len().max(1));
    for datum in batch.iter() {
        let _ = sender.try_send(SinkRequest::copy_of(datum));
    }
    drop(sender);
    handler(input).await
}
