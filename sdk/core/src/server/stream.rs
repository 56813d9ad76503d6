//! One `SinkFn` call: a handshake, then one batch after another.

use std::pin::pin;

use bytes::Bytes;
use http_body::Frame;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Status;
use tracing::Instrument;

use super::reader::Reader;
use super::reasons::StreamReasons;
use super::shared::Shared;
use super::status::{gone, stopping};
use super::{batch, results};
use crate::Context;

/// Runs until the engine closes the stream, or until the error that ends it.
pub(super) async fn run(
    shared: &Shared,
    context: &Context,
    reader: &mut Reader,
    replies: &mpsc::Sender<Frame<Bytes>>,
) -> Result<(), Status> {
    let reply = async |frames| replies.send(Frame::data(frames)).await.map_err(|_| gone());
    let mut stop = pin!(shared.stopping.cancelled());
    if !unless(stop.as_mut(), reader.handshake()).await?? {
        return Ok(());
    }
    reply(results::handshake()).await?;

    let mut reasons = StreamReasons::default();
    let mut is_first = true;
    while unless(stop.as_mut(), reader.wait_for_batch()).await?? {
        let datums = reader.batch().await?;
        if is_first {
            is_first = false;
            // This may be the redelivery of a batch whose handler is still running. The limit is for
            // a handler that blocks its thread, and so cannot be dropped.
            let abandoned = timeout(shared.settings.stop_deadline, shared.abandoned.closed());
            let _ = unless(stop.as_mut(), abandoned).await?;
        }
        if context.is_lost() {
            return Err(gone());
        }
        let span = tracing::info_span!("batch", messages = datums.len());
        let answer = batch::answer(shared, context, &mut reasons, datums);
        reply(answer.instrument(span).await?).await?;
        if shared.stopping.is_cancelled() {
            return Err(stopping());
        }
    }
    Ok(())
}

/// Waits for `work`, unless the server stops first. What has already arrived is still taken.
async fn unless<T>(stop: impl Future, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        _ = stop => Err(stopping()),
    }
}
