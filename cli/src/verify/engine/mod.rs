//! The engine's part: it delivers each round until it is settled, and injects the round's fault.

mod batch;
mod deadline;
mod inject;
mod sink;

use std::{process::ExitStatus, time::Duration};

use anyhow::bail;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use udsink_conformance::launch::{Launch, SOCKET_DIR_HINT, Signal};
use udsink_proto::engine::{Breach, Stream};
use udsink_proto::sink::v1::sink_response;

use self::batch::{Batch, Pending};
use self::deadline::Deadline;
use self::sink::{Down, Sink};
use super::plan::{Plan, Round};
use super::{args::Args, evidence::ALL_DIVERTED, fault::Fault, history::History};
use super::{messages::Messages, progress::Progress, proxy::Proxy};
use crate::{error::Failed, peer::GRACE};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);
/// A sink that diverts this many messages in a row, with no fault under way, is not sent the rest.
/// The SDK's budget for diverting would soon let only one a second through.
const MOST_DIVERTED: usize = 400;

/// A [`Failed`] from any method means that the sink did not recover. The history is still good.
pub(super) struct Engine<'a> {
    args: &'a Args,
    messages: &'a Messages,
    batch_size: u32,
    /// Picks the messages to redeliver.
    random: fastrand::Rng,
    proxies: &'a [Proxy],
    pub(super) sink: Sink,
    pub(super) history: History,
    /// The batches of the round that is under way.
    batches: Vec<Batch>,
    /// How long the last round without a fault took.
    pace: Duration,
    deadline: Deadline<'a>,
    backoff: Duration,
    is_round_without_fault: bool,
    /// Since the last acknowledgement, and only in rounds without a fault.
    diverted_in_a_row: usize,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        args: &'a Args,
        messages: &'a Messages,
        plan: &Plan,
        proxies: &'a [Proxy],
        progress: &'a Progress,
        launch: Launch,
    ) -> Self {
        Self {
            args,
            messages,
            batch_size: plan.batch_size,
            random: fastrand::Rng::with_seed(plan.seed),
            proxies,
            sink: Sink::new(launch),
            history: History::default(),
            batches: Vec::new(),
            pace: Duration::ZERO,
            deadline: Deadline::new(args.timeout, proxies, progress),
            backoff: FIRST_BACKOFF,
            is_round_without_fault: true,
            diverted_in_a_row: 0,
        }
    }

    pub(super) async fn play(&mut self, round: &Round) -> anyhow::Result<()> {
        self.deadline.start_round();
        self.is_round_without_fault = round.fault.is_none();
        self.connect().await?;
        let mut pending: Vec<_> = round.messages.clone().map(Pending::new).collect();
        if round.fault.is_some_and(|one| one.fault == Fault::Redeliver) {
            // In the same batch, for a sink that writes only the message of a key that comes last.
            pending.extend(self.redeliveries(round.messages.clone()));
        }
        self.batches = Batch::split(pending, self.args.streams, self.messages);
        self.history.round_ends.push(round.messages.end);
        let start = Instant::now();
        let Some(injection) = round.fault else {
            self.deliver().await?;
            self.pace = start.elapsed();
            return Ok(());
        };
        self.inject(injection, round).await?;
        self.progressed();
        self.deliver().await
    }

    /// Keeps the sink running for a while, with nothing to send.
    pub(super) async fn idle(&mut self, time: Duration) -> anyhow::Result<()> {
        if timeout(time, self.sink.exits()).await.is_ok() {
            self.sink.cut();
            self.progressed();
            self.connect().await?;
        }
        Ok(())
    }

    /// Stops the sink as a pod is stopped.
    pub(super) async fn stop(&mut self) -> anyhow::Result<Option<ExitStatus>> {
        self.sink.signal(Signal::Terminate).await;
        self.sink.reap(Instant::now() + self.grace()).await
    }

    async fn deliver(&mut self) -> anyhow::Result<()> {
        while self.unsettled() > 0 {
            self.connect().await?;
            let exchange = self.exchange();
            let answered = self.deadline.wait("to answer a batch", exchange).await;
            let Some((streams, answers)) = answered else {
                let why = "it did not answer a batch. If it is only slow, lower --batch-size";
                self.deadline.last_error.get_or_insert(why.to_owned());
                bail!(self.gave_up());
            };
            if self.apply(answers)? {
                self.sink.return_streams(streams)
            } else {
                self.sink.cut()
            }
            if self.deadline.last_error.is_some() {
                self.back_off().await?;
            }
        }
        Ok(())
    }

    /// One try of each batch, side by side. It borrows nothing, so a fault can come meanwhile.
    fn exchange(&mut self) -> impl Future<Output = (Vec<Stream>, Vec<Answer>)> + use<> {
        let mut streams = self.sink.take_streams();
        let tries: Vec<_> = self
            .batches
            .iter_mut()
            .map(|batch| batch.requests(self.batch_size, self.messages, &mut self.history))
            .collect();
        async move {
            let exchanges = streams.iter_mut().zip(tries).map(|(stream, batch)| async {
                if batch.is_empty() {
                    Ok(Vec::new())
                } else {
                    stream.exchange(batch).await
                }
            });
            let answers = join_all(exchanges).await;
            (streams, answers)
        }
    }

    /// Takes the answers to a try, and says whether every batch got one.
    fn apply(&mut self, answers: Vec<Answer>) -> Result<bool, Failed> {
        let before = self.unsettled();
        let mut last_error = None;
        let mut is_answered = true;
        let acks = self.history.acknowledged.len();
        for (batch, answer) in self.batches.iter_mut().zip(answers) {
            match answer {
                Ok(results) => last_error = batch.apply(results, &mut self.history).or(last_error),
                Err(breach) => {
                    last_error = Some(survivable(breach)?);
                    is_answered = false;
                }
            }
        }
        if self.unsettled() < before {
            self.progressed();
        }
        self.deadline.last_error = last_error;
        if self.history.acknowledged.len() > acks {
            self.diverted_in_a_row = 0;
        } else if self.is_round_without_fault {
            self.diverted_in_a_row += before - self.unsettled();
        }
        if self.diverted_in_a_row < MOST_DIVERTED.max(2 * self.messages.templates.len()) {
            Ok(is_answered)
        } else if acks == 0 {
            Err(Failed(ALL_DIVERTED.to_owned()))
        } else {
            Err(Failed("the sink went on diverting every message".into()))
        }
    }

    async fn connect(&mut self) -> anyhow::Result<()> {
        loop {
            let connect = self.sink.connect(self.args.streams);
            let Some(connected) = self.deadline.wait("to start", connect).await else {
                if let Some(awaited) = self.sink.awaited().await {
                    self.deadline
                        .last_error
                        .get_or_insert(format!("still waiting for {awaited}"));
                }
                bail!(self.gave_up());
            };
            self.deadline.last_error = Some(match connected? {
                Ok(()) => return Ok(()),
                Err(Down::Broken(breach)) => survivable(breach)?,
                Err(Down::Exited(status)) => {
                    self.history.exited(status);
                    format!("it exited ({status})")
                }
            });
            self.back_off().await?;
        }
    }

    async fn back_off(&mut self) -> Result<(), Failed> {
        let slept = self.deadline.wait("to recover", sleep(self.backoff)).await;
        self.backoff = LONGEST_BACKOFF.min(2 * self.backoff);
        slept.ok_or_else(|| self.gave_up())
    }

    fn progressed(&mut self) {
        self.deadline.progressed();
        self.backoff = FIRST_BACKOFF;
    }

    fn unsettled(&self) -> usize {
        self.batches.iter().map(Batch::unsettled).sum()
    }

    fn grace(&self) -> Duration {
        GRACE.min(self.args.timeout)
    }

    fn gave_up(&self) -> Failed {
        let limit = humantime::format_duration(self.args.timeout);
        let why = self.deadline.cause().unwrap_or("it did not start");
        Failed(match self.sink.start_up {
            Some(_) => format!("the sink settled no message in {limit} (--timeout): {why}"),
            None => format!("the sink was not up in {limit} (--timeout): {why}. {SOCKET_DIR_HINT}"),
        })
    }
}

type Answer = Result<Vec<sink_response::Result>, Breach>;

/// Describes a broken stream, after which the engine sends the batch again. Any other breach stops it.
fn survivable(breach: Breach) -> Result<String, Failed> {
    match breach {
        Breach::Closed | Breach::Broken(_) => Ok(breach.to_string()),
        _ => Err(Failed(format!(
            "the sink broke the contract, which stops the engine: {breach}"
        ))),
    }
}
