//! One `SinkFn` call: a handshake, then one batch after another.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body::Frame;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tracing::Instrument;

use super::batch_ids::BatchIds;
use super::connection_state::ConnectionState;
use super::reader::{Reader, Run};
use super::reasons::Reasons;
use super::shared::Shared;
use super::status::{gone, stopping};
use super::{crash, results};
use crate::sinker::spare_worker;
use crate::{Datums, Outcomes};

/// A sinker that does not collect is called once its batch has stopped arriving for this long.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) type Handler = BoxFuture<'static, Result<Outcomes, Status>>;

struct Conversation<'a> {
    shared: &'a Arc<Shared>,
    connection: &'a ConnectionState,
    reader: &'a mut Reader,
    replies: &'a mpsc::Sender<Frame<Bytes>>,
    reasons: Reasons<'a>,
    /// Kept here, so that it outlives whatever interrupts the conversation.
    handler: Option<Handler>,
    /// Whether the sinker called [`Datums::collect`] on its last batch.
    collects: bool,
}

/// Returns the status that ends the stream, and the handler if one is still running.
pub(super) async fn run(
    shared: &Arc<Shared>,
    connection: &ConnectionState,
    reader: &mut Reader,
    replies: &mpsc::Sender<Frame<Bytes>>,
) -> (Status, Option<Handler>) {
    let mut conversation = Conversation {
        shared,
        connection,
        reader,
        replies,
        reasons: Reasons::new(shared),
        handler: None,
        collects: false,
    };
    let ended = tokio::select! {
        biased;
        ended = conversation.converse() => ended,
        () = replies.closed() => Err(gone()),
        () = shared.cut_off.cancelled() => {
            Err(Status::unavailable("the sink is stopping, and this batch ran past the deadline"))
        }
    };
    (ended.err().unwrap_or(Status::ok("")), conversation.handler)
}

impl Conversation<'_> {
    async fn converse(&mut self) -> Result<(), Status> {
        let shared = self.shared;
        let mut stop = pin!(shared.stopping.cancelled());
        let handshake = unless(stop.as_mut(), self.reader.handshake()).await?;
        if !handshake? {
            return Ok(());
        }
        self.reader.release();
        self.reply(results::handshake()).await?;
        let (mut ids, mut is_new) = (BatchIds::new(), true);
        while let Some(first) = unless(stop.as_mut(), self.reader.run()).await?? {
            if std::mem::take(&mut is_new) {
                // The limit is for an orphan that blocks its thread, and so cannot be dropped.
                let orphans = timeout(shared.settings.stop_deadline, shared.orphans.closed());
                let _ = unless(stop.as_mut(), orphans).await?;
            }
            let span = tracing::info_span!("batch", messages = tracing::field::Empty);
            let results = self.batch(first, &mut ids).instrument(span).await?;
            self.reply(results).await?;
            if shared.stopping.is_cancelled() {
                return Err(stopping());
            }
        }
        Ok(())
    }

    async fn batch(&mut self, mut first: Run, ids: &mut BatchIds) -> Result<Bytes, Status> {
        let (settings, context) = (&self.shared.settings, self.connection.context());
        ids.restart();
        ids.note(&first.datums);
        self.reasons.receive(&mut first);
        // A sinker that waited for all of its last batch gains nothing by an early start, which
        // costs a task and its wake-ups. With no worker to spare it may cost a thread too.
        let gathers = self.collects || spare_worker::is_short(self.shared.conversations.len());
        while gathers && !first.is_last {
            let run = match self.collects {
                true => self.reader.run().await,
                false => match timeout(PAUSE, self.reader.run()).await {
                    Ok(run) => run,
                    Err(_) => break,
                },
            };
            let mut run = run?.ok_or_else(cut_short)?;
            ids.note(&run.datums);
            self.reasons.receive(&mut run);
            first.datums.append(&mut run.datums);
            first.is_last = run.is_last;
        }
        let outcomes = if !first.is_last {
            self.handle_while_reading(first, ids).await?
        } else if first.datums.is_empty() {
            Outcomes::default()
        } else {
            // With nothing left to read it can run here. One more task would wake another thread.
            let handler = crash::guard(self.shared.clone(), context.datums(first.datums));
            self.handler = Some(Box::pin(handler));
            finished(&mut self.handler)
                .await
                .unwrap_or(Err(stopping()))?
        };
        self.collects = context.take_was_collected();
        self.reader.is_held = self.collects;
        let results = ids.settle(outcomes, settings.role, context);
        let (frames, refused) = results::encode(results, settings.limits.message_size);
        self.reasons.record(&refused, ids, self.reader.replay());
        self.reader.release();
        Ok(frames)
    }

    async fn handle_while_reading(
        &mut self,
        first: Run,
        ids: &mut BatchIds,
    ) -> Result<Outcomes, Status> {
        let (datums, feed) = Datums::starting_with(self.connection.context().clone(), first.datums);
        // On a task of its own, because it may block while it waits for the rest.
        let task = tokio::spawn(crash::guard(self.shared.clone(), datums).in_current_span());
        let task = AbortOnDropHandle::new(task);
        self.handler = Some(Box::pin(async { task.await.map_err(|_| stopping())? }));
        let (mut outcomes, mut is_whole) = (Outcomes::default(), false);
        while !is_whole || self.handler.is_some() {
            tokio::select! {
                biased;
                Some(ended) = finished(&mut self.handler) => outcomes = ended?,
                run = self.reader.run(), if !is_whole => {
                    let mut run = run?.ok_or_else(cut_short)?;
                    ids.note(&run.datums);
                    self.reasons.receive(&mut run);
                    is_whole = run.is_last;
                    feed.send(run.datums, run.is_last);
                }
            }
        }
        Ok(outcomes)
    }

    async fn reply(&mut self, frames: Bytes) -> Result<(), Status> {
        let sent = self.replies.send(Frame::data(frames)).await;
        sent.map_err(|_| gone())
    }
}

fn cut_short() -> Status {
    Status::aborted("the stream ended inside a batch")
}

/// Waits for the handler, if there is one, and only then takes it away.
async fn finished(handler: &mut Option<Handler>) -> Option<Result<Outcomes, Status>> {
    let ended = handler.as_mut()?.await;
    *handler = None;
    Some(ended)
}

/// Waits for `work`, unless the server stops first. What has already arrived is still taken.
async fn unless<T>(stop: impl Future, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        _ = stop => Err(stopping()),
    }
}
