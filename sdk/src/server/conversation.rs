//! One `SinkFn` call: a handshake, then one batch after another.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tracing::Instrument;

use super::reader::{Reader, Run};
use super::{crash, results, serve::Shared, tally::Tally};
use crate::base::{Feed, telemetry::warn_throttled};
use crate::{Context, Datums, Outcomes};

type Handler = AbortOnDropHandle<Result<Outcomes, Status>>;

/// A handler whose stream has ended. New streams wait for it, so that it cannot race the
/// redelivery of its own batch.
pub(super) struct Orphan {
    handler: Handler,
    cut_off: CancellationToken,
    _awaited: watch::Receiver<()>,
}

impl Orphan {
    pub(super) async fn finish(self, deadline: Duration) {
        let handler = tokio::time::timeout(deadline, self.handler);
        if let Some(Err(_)) = self.cut_off.run_until_cancelled(handler).await {
            warn_throttled!("a handler was cut off, {deadline:?} after its stream had ended");
        }
    }
}

struct Conversation<'a> {
    shared: &'a Arc<Shared>,
    reader: &'a mut Reader,
    replies: &'a mpsc::Sender<Frame<Bytes>>,
    context: Context,
    /// Kept here, so that it outlives whatever interrupts the conversation.
    handler: Option<Handler>,
}

/// Returns the status that ends the stream, and the handler if one is still running.
pub(super) async fn run(
    shared: &Arc<Shared>,
    reader: &mut Reader,
    replies: &mpsc::Sender<Frame<Bytes>>,
) -> (Status, Option<Orphan>) {
    let mut conversation = Conversation {
        shared,
        reader,
        replies,
        context: Context::under(&shared.stopping),
        handler: None,
    };
    let ended = tokio::select! {
        biased;
        ended = conversation.converse() => ended,
        () = replies.closed() => Err(gone()),
        () = shared.cut_off.cancelled() => {
            Err(Status::unavailable("the sink is stopping, and this batch ran past the deadline"))
        }
    };
    let orphan = conversation.handler.map(|handler| Orphan {
        handler,
        cut_off: shared.cut_off.clone(),
        _awaited: shared.orphans.subscribe(),
    });
    if orphan.is_some() {
        conversation.context.lose();
    }
    (ended.err().unwrap_or(Status::ok("")), orphan)
}

pub(super) fn stopping() -> Status {
    Status::unavailable("the sink is stopping")
}

fn gone() -> Status {
    Status::cancelled("the engine went away")
}

impl Conversation<'_> {
    async fn converse(&mut self) -> Result<(), Status> {
        let shared = self.shared;
        let mut stop = pin!(shared.stopping.cancelled());
        let handshake = unless(stop.as_mut(), self.reader.handshake()).await?;
        if !handshake? {
            return Ok(());
        }
        self.reply(results::handshake()).await?;
        let mut is_new = true;
        while let Some(first) = unless(stop.as_mut(), self.reader.run()).await?? {
            if std::mem::take(&mut is_new) {
                unless(stop.as_mut(), shared.orphans.closed()).await?;
            }
            let span = tracing::info_span!("batch", messages = tracing::field::Empty);
            let results = self.batch(first).instrument(span).await?;
            self.reply(results).await?;
            if shared.stopping.is_cancelled() {
                return Err(stopping());
            }
        }
        Ok(())
    }

    async fn batch(&mut self, first: Run) -> Result<Bytes, Status> {
        let settings = &self.shared.settings;
        let mut tally = Tally::new();
        tally.note(&first.datums);
        let outcomes = match first.is_last {
            true if first.datums.is_empty() => Outcomes::default(),
            true => {
                self.handle(self.context.datums(first.datums), None, &mut tally)
                    .await?
            }
            false => {
                let (datums, feed) = Datums::starting_with(self.context.clone(), first.datums);
                self.handle(datums, Some(feed), &mut tally).await?
            }
        };
        let results = tally.settle(outcomes, settings.role, &self.context);
        Ok(results::encode(results, settings.limits.message_size))
    }

    /// Runs the sinker on a task of its own, and meanwhile reads the rest of the batch.
    async fn handle(
        &mut self,
        datums: Datums,
        mut feed: Option<Feed>,
        tally: &mut Tally,
    ) -> Result<Outcomes, Status> {
        let task = tokio::spawn(crash::guard(self.shared.clone(), datums).in_current_span());
        self.handler = Some(AbortOnDropHandle::new(task));
        let mut outcomes = None;
        loop {
            tokio::select! {
                biased;
                Some(ended) = async { Some(self.handler.as_mut()?.await) } => {
                    self.handler = None;
                    outcomes = Some(ended.map_err(|_| stopping())??);
                }
                run = self.reader.run(), if feed.is_some() => {
                    let run = run?.ok_or_else(|| Status::aborted("the stream ended inside a batch"))?;
                    tally.note(&run.datums);
                    if let Some(feed) = &feed {
                        feed.send(run.datums, run.is_last);
                    }
                    feed.take_if(|_| run.is_last);
                }
                else => return Ok(outcomes.unwrap_or_default()),
            }
        }
    }

    async fn reply(&mut self, frames: Bytes) -> Result<(), Status> {
        let sent = self.replies.send(Frame::data(frames)).await;
        sent.map_err(|_| gone())
    }
}

/// Waits for `work`, unless the server stops first. What has already arrived is still taken.
async fn unless<T>(stop: impl Future, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        _ = stop => Err(stopping()),
    }
}
