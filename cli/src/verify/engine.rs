//! The engine's part: it delivers each round until it is settled, and injects the round's fault.

use std::{pin::pin, process::ExitStatus, time::Duration};

use anyhow::bail;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use udsink_conformance::launch::{SOCKET_DIR_HINT, Signal};
use udsink_proto::engine::{Breach, Stream};
use udsink_proto::sink::v1::sink_response;

use super::history::{Event, History};
use super::sink::{Down, Sink};
use super::{args::Args, batch::Batch, fault::Fault, plan::Round};
use super::{proxy::Proxy, templates::Templates};
use crate::{error::Failed, peer::GRACE};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// A [`Failed`] from any method means that the sink did not recover. The history is still good.
pub(super) struct Engine<'a> {
    args: &'a Args,
    templates: &'a Templates,
    proxy: Option<&'a Proxy>,
    pub(super) sink: Sink,
    pub(super) history: History,
    /// The batches of the round that is under way.
    batches: Vec<Batch>,
    /// How long the last round without a fault took.
    pace: Duration,
    /// When the sink must have settled another message.
    deadline: Instant,
    backoff: Duration,
    /// Why the last try settled less than all.
    obstacle: Option<String>,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        args: &'a Args,
        templates: &'a Templates,
        proxy: Option<&'a Proxy>,
        sink: Sink,
    ) -> Self {
        Self {
            args,
            templates,
            proxy,
            sink,
            history: History::default(),
            batches: Vec::new(),
            pace: Duration::ZERO,
            deadline: Instant::now(),
            backoff: FIRST_BACKOFF,
            obstacle: None,
        }
    }

    pub(super) async fn play(&mut self, round: &Round) -> anyhow::Result<()> {
        self.progressed();
        self.connect().await?;
        self.batches = Batch::split(round.messages.clone(), self.args.streams);
        let start = Instant::now();
        let Some(fault) = round.fault else {
            self.deliver().await?;
            self.pace = start.elapsed();
            return Ok(());
        };

        let before = self.history.acknowledged.len();
        let injected = match (fault, self.proxy) {
            (Fault::Kill | Fault::Terminate | Fault::CutSocket, _) => {
                self.interrupt(fault, self.pace.mul_f64(round.moment)).await
            }
            (_, Some(proxy)) if fault.needs_proxy() => self.outage(proxy, fault).await,
            _ => self.kill_after_ack(fault, round.moment).await,
        };
        // One from which the sink never recovered is a part of the story too.
        let (hit, exit) = *injected.as_ref().unwrap_or(&(true, None));
        self.history.events.push(Event {
            fault: Some(fault),
            at: round.messages.start,
            during: before..self.history.acknowledged.len(),
            hit,
            exit,
        });
        injected?;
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

    async fn kill_after_ack(&mut self, fault: Fault, moment: f64) -> anyhow::Result<Injected> {
        self.deliver().await?;
        let exit = self.sink.kill().await?;
        if fault == Fault::KillTwice {
            let start_up = self.sink.start_up.unwrap_or_default();
            let process = self.sink.start().await?;
            tokio::select! {
                () = pause(start_up.mul_f64(moment)) => {}
                // The first start may have been far slower, as it is under `cargo run`.
                _ = process.up() => {}
            }
            self.sink.kill().await?;
        }
        Ok((false, exit))
    }

    /// Makes one try, with a signal or a cut after `delay`, or as soon as the try is answered.
    async fn interrupt(&mut self, fault: Fault, delay: Duration) -> anyhow::Result<Injected> {
        let (mut answers, grace) = (None, self.grace());
        let mut exchange = pin!(self.exchange());
        tokio::select! {
            biased;
            done = &mut exchange => answers = Some(done),
            () = pause(delay) => {}
        }
        match fault {
            Fault::Kill => self.sink.signal(Signal::Kill).await,
            Fault::Terminate => self.sink.signal(Signal::Terminate).await,
            _ => self.sink.cut(),
        }
        let (was_answered, deadline) = (answers.is_some(), Instant::now() + grace);
        if answers.is_none() {
            answers = timeout_at(deadline, exchange).await.ok();
        }
        let is_answered = match answers {
            Some((_, answers)) => self.apply(answers)?,
            None => false,
        };
        Ok(match fault {
            Fault::Kill => (!is_answered, self.sink.kill().await?),
            Fault::Terminate => (!was_answered, self.sink.reap(deadline).await?),
            _ => (!is_answered, None),
        })
    }

    /// Delivers the round while the proxy misbehaves.
    async fn outage(&mut self, proxy: &Proxy, fault: Fault) -> anyhow::Result<Injected> {
        let (args, before) = (self.args, self.history.acknowledged.len());
        self.deadline += args.outage;
        let mut outage = pin!(proxy.inject(fault, args.outage));
        {
            let mut delivery = pin!(self.deliver());
            tokio::select! {
                biased;
                () = &mut outage => return delivery.await.map(|()| (true, None)),
                delivered = &mut delivery => delivered?,
            }
        }
        // A sink that answers first may come to the destination later.
        let wait = match self.history.acknowledged.len() > before {
            true => args.settle.max(args.outage),
            false => Duration::ZERO,
        };
        match timeout(wait, &mut outage).await {
            Ok(()) => {}
            Err(_) if proxy.is_failing() => outage.await,
            Err(_) => return Ok((false, None)),
        }
        Ok((true, None))
    }

    async fn deliver(&mut self) -> anyhow::Result<()> {
        while self.unsettled() > 0 {
            self.connect().await?;
            let Ok((streams, answers)) = timeout_at(self.deadline, self.exchange()).await else {
                let why = "it did not answer a batch. If it is only slow, lower --batch-size";
                self.obstacle.get_or_insert_with(|| why.to_owned());
                bail!(self.gave_up());
            };
            match self.apply(answers)? {
                true => self.sink.return_streams(streams),
                false => self.sink.cut(),
            }
            if self.unsettled() > 0 {
                self.back_off().await?;
            }
        }
        Ok(())
    }

    /// One try of each batch, side by side. It borrows nothing, so a fault can come meanwhile.
    fn exchange(&mut self) -> impl Future<Output = (Vec<Stream>, Vec<Answer>)> + use<> {
        let mut streams = self.sink.take_streams();
        let tries: Vec<_> = (self.batches.iter_mut())
            .map(|batch| batch.requests(self.templates, &mut self.history))
            .collect();
        async move {
            let exchanges = streams.iter_mut().zip(tries).map(|(stream, batch)| async {
                match batch.is_empty() {
                    true => Ok(Vec::new()),
                    false => stream.exchange(batch).await,
                }
            });
            let answers = join_all(exchanges).await;
            (streams, answers)
        }
    }

    /// Takes the answers to a try, and says whether every batch got one.
    fn apply(&mut self, answers: Vec<Answer>) -> Result<bool, Failed> {
        let (before, mut obstacle, mut is_answered) = (self.unsettled(), None, true);
        for (batch, answer) in self.batches.iter_mut().zip(answers) {
            match answer {
                Ok(results) => obstacle = batch.apply(results, &mut self.history).or(obstacle),
                Err(breach) => (obstacle, is_answered) = (Some(survivable(breach)?), false),
            }
        }
        if self.unsettled() < before {
            self.progressed();
        }
        self.obstacle = obstacle;
        Ok(is_answered)
    }

    async fn connect(&mut self) -> anyhow::Result<()> {
        loop {
            let connected = timeout_at(self.deadline, self.sink.connect(self.args.streams));
            let Ok(connected) = connected.await else {
                if let Some(awaited) = self.sink.awaited().await {
                    (self.obstacle).get_or_insert(format!("still waiting for {awaited}"));
                }
                bail!(self.gave_up());
            };
            self.obstacle = Some(match connected? {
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
        sleep_until(self.deadline.min(Instant::now() + self.backoff)).await;
        self.backoff = LONGEST_BACKOFF.min(2 * self.backoff);
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(self.gave_up()),
        }
    }

    fn progressed(&mut self) {
        self.deadline = Instant::now() + self.args.timeout;
        (self.backoff, self.obstacle) = (FIRST_BACKOFF, None);
    }

    fn unsettled(&self) -> usize {
        self.batches.iter().map(Batch::unsettled).sum()
    }

    fn grace(&self) -> Duration {
        GRACE.min(self.args.timeout)
    }

    fn gave_up(&self) -> Failed {
        let limit = humantime::format_duration(self.args.timeout);
        let why = self.obstacle.as_deref().unwrap_or("it did not start");
        Failed(match self.sink.start_up {
            Some(_) => format!("the sink settled no message in {limit} (--timeout): {why}"),
            None => format!("the sink was not up in {limit} (--timeout): {why}. {SOCKET_DIR_HINT}"),
        })
    }
}

/// Whether a fault met work in progress, and how the sink exited.
type Injected = (bool, Option<ExitStatus>);
type Answer = Result<Vec<sink_response::Result>, Breach>;

/// Words a broken stream, after which the engine sends the batch again. Any other breach stops it.
fn survivable(breach: Breach) -> Result<String, Failed> {
    match breach {
        Breach::Closed | Breach::Broken(_) => Ok(breach.to_string()),
        _ => Err(Failed(format!(
            "the sink broke the contract, which stops the engine: {breach}"
        ))),
    }
}

/// Tokio's timer counts whole milliseconds, which is as long as a whole commit may take.
async fn pause(time: Duration) {
    const PRECISE: Duration = Duration::from_millis(10);
    match time < PRECISE {
        true => drop(tokio::task::spawn_blocking(move || std::thread::sleep(time)).await),
        false => sleep(time).await,
    }
}
