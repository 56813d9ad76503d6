use bytes::Bytes;
use udsink_proto::engine::{Breach, Connection, Stream, align, frame};
use udsink_proto::sink::v1::sink_request::Request;

use super::log::{Answer, Log, quote};
use super::stop::{Stop, Tried};
use super::wait::pause;

/// How many results too many are read before a sink is taken to be sending them without end.
const SURPLUS: usize = 100_000;

/// One stream on a connection of its own, as the engine has for each partition.
pub(crate) struct Link {
    connection: Connection,
    pub(crate) stream: Stream,
    log: Log,
    /// The ids of the batch under way.
    ids: Vec<String>,
}

impl Link {
    pub(super) async fn open(connection: Connection, log: Log) -> Tried<Self> {
        log.sent("a handshake on a new stream");
        log.blocked_on("the handshake");
        let stream = connection.stream().await?;
        Ok(Self::new(connection, stream, log))
    }

    pub(crate) fn new(connection: Connection, stream: Stream, log: Log) -> Self {
        Self {
            connection,
            stream,
            log,
            ids: Vec::new(),
        }
    }

    /// Sends a batch, and returns its results in its order.
    pub(crate) async fn exchange(&mut self, batch: impl Batch) -> Tried<Vec<Answer>> {
        self.send(batch).await;
        self.answers().await
    }

    /// Sends a batch of one.
    pub(crate) async fn ask(&mut self, request: Request) -> Tried<Answer> {
        Ok(self.exchange([request]).await?.remove(0))
    }

    /// Sends a batch, or the rest of one, with its EOT.
    pub(crate) async fn send(&mut self, batch: impl Batch) {
        let batch = noted(batch, ", then EOT", &self.log, &mut self.ids);
        for piece in frame::batch(batch) {
            // The next read tells why the sink stopped listening.
            if self.stream.send(piece).await.is_err() {
                break;
            }
        }
    }

    /// Sends the start of a batch, and gives the sink time to begin on it.
    pub(crate) async fn begin(&mut self, batch: impl Batch) {
        for request in noted(batch, ", and no EOT", &self.log, &mut self.ids) {
            let _ = self.stream.send(frame::request(request)).await;
        }
        pause().await;
    }

    /// Sends any bytes.
    pub(crate) async fn send_raw(&mut self, what: &str, bytes: Bytes) {
        self.log.sent(what);
        let _ = self.stream.send(bytes).await;
    }

    /// The results of the batch under way, in its order, with the engine's checks.
    pub(crate) async fn answers(&mut self) -> Tried<Vec<Answer>> {
        let (results, with_eot) = self.results().await?;
        let ids = std::mem::take(&mut self.ids);
        if with_eot > 0 && results.len() < ids.len() {
            return Err(Stop::InEotFrame(with_eot, ids.len()));
        }
        let answers = align(&ids, results)?;
        self.log.count(&answers);
        Ok(answers)
    }

    /// The results before the next EOT, unchecked, and how many more its own frame holds.
    pub(crate) async fn results(&mut self) -> Result<(Vec<Answer>, usize), Breach> {
        let mut results = Vec::new();
        while results.len() <= self.ids.len() + SURPLUS {
            let (got, due) = (results.len(), self.ids.len());
            (self.log).blocked_on(format!("the sink's EOT, with {got} of {due} results in"));
            let mut frame = self.stream.recv().await?.ok_or(Breach::Closed)?;
            if frame.status.is_some_and(|status| status.eot) {
                return Ok((results, frame.results.len()));
            }
            results.append(&mut frame.results);
        }
        Ok((results, 0))
    }

    /// The gRPC error with which the sink is expected to end the stream.
    pub(crate) async fn error(&mut self) -> Tried<tonic::Status> {
        match self.results().await {
            Err(Breach::Broken(status)) => Ok(*status),
            Err(_) => Err(Stop::fail("the stream ended with no error")),
            Ok((results, _)) => Err(Stop::fail(format!(
                "no error, but EOT (results before it: {})",
                results.len()
            ))),
        }
    }

    /// Calls `IsReady` on the stream's connection, as the engine does.
    pub(crate) async fn expect_ready(&mut self) -> Tried {
        self.log.sent("IsReady");
        self.log.awaiting("a reply to IsReady");
        match self.connection.is_ready().await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Stop::fail("IsReady said false")),
            Err(breach) => Err(Stop::fail(format!("IsReady failed: {breach}"))),
        }
    }

    /// Ends the sending half of the stream.
    pub(crate) fn close(&mut self) {
        self.log.sent("the end of the stream");
        self.stream.close();
    }

    /// Cuts the connection, as the death of the engine does, and gives the sink time to notice.
    pub(crate) async fn vanish(self) {
        self.log.sent("nothing more: the connection was cut");
        self.connection.cut();
        pause().await;
    }

    /// The same, once the sink has finished with the answers that it has sent.
    pub(crate) async fn vanish_when_idle(mut self) {
        // Any reply shows that the sink has moved on.
        let _ = self.expect_ready().await;
        self.vanish().await;
    }
}

/// Messages whose number is known before they are made.
pub(crate) trait Batch:
    IntoIterator<Item = Request, IntoIter: ExactSizeIterator + Send>
{
}

impl<T: IntoIterator<Item = Request, IntoIter: ExactSizeIterator + Send>> Batch for T {}

/// Logs a batch, and collects its ids as it is sent.
fn noted(
    batch: impl Batch,
    ending: &str,
    log: &Log,
    ids: &mut Vec<String>,
) -> impl Iterator<Item = Request> {
    let mut batch = batch.into_iter();
    let count = batch.len();
    let first: Vec<Request> = batch.by_ref().take(3).collect();
    let mut values: Vec<String> = first.iter().map(|request| quote(&request.value)).collect();
    values.dedup();
    let values = values.join(", ");
    log.sent(match &first[..] {
        [] => format!("no message{ending}"),
        [only] => format!("the message {:?} with the value {values}{ending}", only.id),
        [one, ..] => format!(
            "{count} messages from {:?} on, starting {values}{ending}",
            one.id
        ),
    });
    log.blocked_on("the sink to read the batch");
    let all = first.into_iter().chain(batch);
    all.inspect(|request| ids.push(request.id.clone()))
}
