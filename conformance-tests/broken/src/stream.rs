//! One stream, and the faults in its framing.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{future::pending, process::exit, time::Duration};

use prost::Message;
use tokio::sync::{Mutex, mpsc::UnboundedSender};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tonic::{Status, Streaming};
use udsink_proto::sink::v1::sink_request::Request;
use udsink_proto::sink::v1::{Handshake, SinkRequest, SinkResponse, TransmissionStatus};

use crate::fault::{fault, setting};
use crate::state::{BATCHES, CALLS, STOPPING};
use crate::{answers::answer, script::Answer};

/// Has a token for each handler whose client has gone.
static ABANDONED: LazyLock<TaskTracker> = LazyLock::new(|| {
    let handlers = TaskTracker::new();
    handlers.close();
    handlers
});
static WEDGED: AtomicBool = AtomicBool::new(false);
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

pub(crate) struct SinkStream {
    frames: Streaming<SinkRequest>,
    replies: UnboundedSender<Result<SinkResponse, Status>>,
    /// The results of the last batch.
    last: Vec<Answer>,
}

impl SinkStream {
    pub(crate) fn new(
        frames: Streaming<SinkRequest>,
        replies: UnboundedSender<Result<SinkResponse, Status>>,
    ) -> Self {
        let last = Vec::new();
        Self {
            frames,
            replies,
            last,
        }
    }

    pub(crate) async fn run(mut self) {
        let _lock = if fault("batch/several-streams") {
            Some(ONE_AT_A_TIME.lock().await)
        } else {
            None
        };
        if WEDGED.load(SeqCst) {
            return pending().await;
        }
        if let Err(status) = self.converse().await {
            if fault("peer/undecodable") || fault("peer/no-handshake") {
                exit(1);
            }
            let _ = self.replies.send(Err(status));
        }
        if fault("client/closed") || fault("quirk/exits-with-its-engine") {
            exit(0);
        }
    }

    async fn converse(&mut self) -> Result<(), Status> {
        let first = self.frames.message().await?.unwrap_or_default();
        (first.handshake).ok_or_else(|| Status::invalid_argument("no handshake"))?;
        self.reply(SinkResponse {
            handshake: Some(Handshake {
                sot: !fault("handshake/reply"),
            }),
            ..SinkResponse::default()
        });
        if fault("handler/no-phantom") {
            CALLS.fetch_add(1, SeqCst);
        }
        loop {
            let first = tokio::select! {
                biased;
                frame = self.frames.message() => frame?,
                () = STOPPING.cancelled() => return Err(Status::unavailable("stopping")),
            };
            let Some(first) = first else { return Ok(()) };
            if !fault("client/orphan") {
                ABANDONED.wait().await;
            }
            let under_way = BATCHES.token();
            match self.read_batch(first).await {
                Ok(Some(batch)) => self.serve(batch).await?,
                Err(status) if !self.vanished(&status) => return Err(status),
                _ => return self.lose_client(under_way),
            }
        }
    }

    fn vanished(&self, status: &Status) -> bool {
        self.replies.is_closed() || std::error::Error::source(status).is_some()
    }

    fn lose_client(&self, under_way: impl Sized) -> Result<(), Status> {
        WEDGED.store(fault("client/vanished"), SeqCst);
        if fault("client/outlived") {
            exit(1);
        }
        if fault("client/input-closed") {
            std::mem::forget(under_way);
        }
        Ok(())
    }

    /// The messages up to EOT, or `None` if the stream ends first.
    async fn read_batch(&mut self, mut frame: SinkRequest) -> Result<Option<Vec<Request>>, Status> {
        let limit = setting("SCRIPTED_MAX_BATCH_MESSAGES").filter(|_| !fault("size/batch-limit"));
        let mut batch = Vec::new();
        loop {
            match frame {
                SinkRequest {
                    status: Some(_), ..
                } => return Ok(Some(batch)),
                SinkRequest {
                    request: Some(request),
                    ..
                } => batch.push(request),
                SinkRequest {
                    handshake: Some(_), ..
                } if fault("peer/second-handshake") => {}
                _ if fault("peer/empty-frame") => {}
                _ => return Err(Status::invalid_argument("neither a message nor EOT")),
            }
            if limit.is_some_and(|limit| batch.len() as u64 > limit) {
                return Err(Status::resource_exhausted("too many messages"));
            }
            let eot_wait = if fault("eot/awaited") {
                Duration::from_millis(20)
            } else {
                Duration::MAX
            };
            frame = match timeout(eot_wait, self.frames.message()).await {
                Ok(Ok(Some(frame))) => frame,
                Ok(other) => return other.map(|_| None),
                Err(_) => return Ok(Some(batch)),
            };
        }
    }

    async fn serve(&mut self, batch: Vec<Request>) -> Result<(), Status> {
        if batch.is_empty() && fault("peer/empty-batch") {
            return Err(Status::invalid_argument("an empty batch"));
        }
        if fault("peer/half-close") && self.frames.message().await?.is_none() {
            return Err(Status::cancelled("the client has closed"));
        }
        let _lock = if fault("client/side-by-side") || fault("quirk/one-batch-at-a-time") {
            Some(ONE_AT_A_TIME.lock().await)
        } else {
            None
        };
        let mut handler = std::pin::pin!(answer(batch));
        let mut results = tokio::select! {
            results = &mut handler => results?,
            () = self.replies.closed() => ABANDONED.track_future(handler).await?,
        };
        if fault("batch/sequence") {
            results.append(&mut self.last);
            self.last.clone_from(&results);
        }
        self.send(results);
        Ok(())
    }

    fn send(&self, mut results: Vec<Answer>) {
        let mut eot = SinkResponse {
            status: Some(TransmissionStatus {
                eot: !fault("eot/sent"),
            }),
            ..SinkResponse::default()
        };
        if fault("eot/own-frame") {
            eot.results = std::mem::take(&mut results);
        }
        let mut per_frame = usize::MAX;
        if fault("quirk/odd-framing") {
            results.reverse();
            eot.results.clone_from(&results);
            self.reply(SinkResponse::default());
            per_frame = 1;
        }
        if results.iter().any(|result| result.encoded_len() > 1 << 20) && !fault("size/results") {
            per_frame = 1;
        }
        let mut results = results.into_iter();
        while results.len() > 0 {
            self.reply(SinkResponse {
                results: results.by_ref().take(per_frame).collect(),
                ..SinkResponse::default()
            });
        }
        if fault("eot/once") {
            self.reply(eot.clone());
        }
        self.reply(eot);
    }

    fn reply(&self, frame: SinkResponse) {
        // It fails only when the client has gone.
        let _ = self.replies.send(Ok(frame));
    }
}
