//! A sink behind a socket, as a `Sinker` that corrects nothing.

use std::time::{Duration, Instant};
use std::{borrow::Cow, collections::HashMap, path::PathBuf};

use prost::Message as _;
use tokio::sync::{Mutex, mpsc};
use udsink::testing::Reasons;
use udsink::{Datum, Datums, Message, Outcome, Outcomes, Response, SinkRequest, Sinker};
use udsink_conformance::launch::Endpoint;
use udsink_proto::Role;
use udsink_proto::engine::{Breach, Stream, align, frame};
use udsink_proto::sink::v1::{Status, sink_request::Request, sink_response};

use crate::{peer, terminal};

/// When the user is told of a batch with no answer: later than the 10 s for which a udsink sink
/// holds a batch that fails.
const NOTE_AFTER: Duration = Duration::from_secs(15);
/// A try that fails after this long is reported at once, because its retries will be slow too.
const SLOW_TRY: Duration = Duration::from_secs(2);
const SHOWN_IDS: usize = 10;
/// The group of system metadata that only the SDK writes.
const SDK_GROUP: &str = "udsink";

/// What ends a run at once.
pub(super) enum Fault {
    Breach(Breach),
    /// A status that the engine cannot follow, in words.
    Status(String),
}

/// After a fault it reports that and never answers, so its caller must be dropped.
pub(super) struct Remote {
    role: Role,
    socket_dir: PathBuf,
    stream: Mutex<Stream>,
    faults: mpsc::UnboundedSender<(Role, Fault)>,
    /// By id, until they are taken. Only the primary sink's are wanted.
    retry_counts: Mutex<HashMap<String, u32>>,
}

impl Remote {
    pub(super) fn new(
        endpoint: &Endpoint,
        stream: Stream,
        faults: mpsc::UnboundedSender<(Role, Fault)>,
    ) -> Self {
        Self {
            role: endpoint.role(),
            socket_dir: endpoint.dir().to_owned(),
            stream: Mutex::new(stream),
            faults,
            retry_counts: Mutex::default(),
        }
    }

    /// How often each message was retried, which a caller that was dropped cannot tell.
    pub(super) async fn take_retry_counts(&self) -> HashMap<String, u32> {
        std::mem::take(&mut *self.retry_counts.lock().await)
    }

    pub(super) async fn close(self) {
        peer::close(&mut self.stream.into_inner()).await;
    }

    async fn exchange(&self, datums: &[Datum]) -> Result<Outcomes, Fault> {
        let retried = datums.iter().filter_map(|datum| {
            let count = datum.retry_count().filter(|&count| count > 0)?;
            Some((datum.id().to_owned(), count))
        });
        if self.role == Role::Primary {
            self.retry_counts.lock().await.extend(retried);
        }

        let mut stream = self.stream.lock().await;
        let started = Instant::now();
        let exchange = self.send(&mut stream, datums);
        let late = || format!("still waiting for the {} sink to answer a batch", self.role);
        let results = match terminal::note_if_slow(NOTE_AFTER, exchange, late).await {
            // Reading says why the sink stopped listening.
            Err(Breach::Closed) => Err(stream.recv().await.err().unwrap_or(Breach::Closed)),
            exchanged => exchanged,
        };
        let Some(results) = results.map_err(Fault::Breach)? else {
            return Ok(vec![Outcome::success(); datums.len()].into());
        };
        self.check_statuses(&results)?;
        if started.elapsed() >= SLOW_TRY {
            self.note_failures(&results, started.elapsed());
        }

        let mut reasons = None;
        let explained = |(result, datum): (sink_response::Result, &Datum)| {
            if result.status() != Status::Fallback {
                return outcome(result);
            }
            let reasons = reasons.get_or_insert_with(|| Reasons::open(&self.socket_dir));
            reasons.fallback(datum)
        };
        Ok(results.into_iter().zip(datums).map(explained).collect())
    }

    /// Sends a batch, and gives its results in order, or `None` if they are all plain successes.
    async fn send(
        &self,
        stream: &mut Stream,
        datums: &[Datum],
    ) -> Result<Option<Vec<sink_response::Result>>, Breach> {
        let requests: Vec<_> = datums.iter().map(|datum| self.request(datum)).collect();
        for piece in frame::encoded_batch(requests) {
            stream.send(piece).await?;
            // The connection writes it now, so that the sink can start and its memory is reused.
            tokio::task::yield_now().await;
        }
        let ids: Vec<_> = datums.iter().map(Datum::id).collect();
        let results = stream
            .results_unless(&frame::acknowledgements(&ids))
            .await?;
        results.map(|results| align(&ids, results)).transpose()
    }

    /// The message as the real engine would send it. The test engine puts a fallback's reason in the
    /// message. The real one does not, so the fallback sink has to find it in the socket directory.
    fn request<'a>(&self, datum: &'a Datum) -> Cow<'a, [u8]> {
        let has_reason = || datum.fallback_reason().or(datum.fallback_kind()).is_some();
        if self.role != Role::Fallback || !has_reason() {
            return datum.encoded().into();
        }
        let mut request = Request::decode(datum.encoded()).expect("a datum is a request");
        if let Some(metadata) = &mut request.metadata {
            metadata.sys_metadata.remove(SDK_GROUP);
        }
        request.encode_to_vec().into()
    }

    fn note_failures(&self, results: &[sink_response::Result], time: Duration) {
        let mut failures = results
            .iter()
            .filter(|result| result.status() == Status::Failure);
        let Some(first) = failures.next() else { return };
        terminal::note(format_args!(
            "the {} sink failed {} of {} messages after {} s: {}",
            self.role,
            1 + failures.count(),
            results.len(),
            time.as_secs(),
            terminal::excerpt(&first.err_msg, 500),
        ));
    }

    fn check_statuses(&self, results: &[sink_response::Result]) -> Result<(), Fault> {
        let illegal = |result: &sink_response::Result| match Status::try_from(result.status) {
            Ok(status) if status.is_allowed_from(self.role) => None,
            Ok(status) => Some(format!(
                "{}, which only the primary sink may",
                status.as_str_name()
            )),
            Err(_) => Some(format!(
                "the unknown status {}, which the engine takes for success",
                result.status
            )),
        };
        let Some((status, what)) = results.iter().find_map(|r| Some((r.status, illegal(r)?)))
        else {
            return Ok(());
        };
        let mut ids = results
            .iter()
            .filter(|result| result.status == status)
            .map(|result| &result.id);
        let shown: Vec<_> = ids.by_ref().take(SHOWN_IDS).collect();
        Err(Fault::Status(match ids.count() {
            0 => format!("it answered {what}, for {shown:?}"),
            more => format!("it answered {what}, for {shown:?} and {more} more"),
        }))
    }
}

#[udsink::async_trait]
impl Sinker for Remote {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        udsink::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        if datums.context().is_lost() {
            return Outcomes::default();
        }
        match self.exchange(&datums).await {
            Ok(outcomes) => outcomes,
            Err(fault) => {
                let _ = self.faults.send((self.role, fault));
                std::future::pending().await
            }
        }
    }
}

fn outcome(result: sink_response::Result) -> Outcome {
    match result.status() {
        Status::Success => Outcome::success(),
        Status::Failure if result.err_msg.is_empty() => Outcome::failure("no reason was given"),
        Status::Failure => Outcome::failure(result.err_msg),
        Status::Fallback => Outcome::fallback(),
        Status::Serve => Outcome::serve(result.serve_response),
        Status::Nack => Outcome::nack(None),
        Status::OnSuccess => Outcome::on_success(result.on_success_msg.map(|new| Message {
            value: new.value,
            keys: Some(new.keys),
            user_metadata: new.metadata.map(|metadata| {
                metadata
                    .user_metadata
                    .into_iter()
                    .map(|(name, group)| (name, group.key_value.into()))
                    .collect()
            }),
        })),
    }
}
