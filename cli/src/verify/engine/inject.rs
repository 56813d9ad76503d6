//! How each kind of fault is injected into a round.

use std::{ops::Range, pin::pin, process::ExitStatus, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};
use udsink_conformance::launch::Signal;

use super::{Engine, batch::Batch, batch::Pending};
use crate::verify::fault::{Fault, Injection};
use crate::verify::{history::Event, plan::Round, proxy::Proxy};

/// Whether a fault met work in progress, and how the sink exited.
type Injected = (bool, Option<ExitStatus>);

impl Engine<'_> {
    /// Injects a fault and records it. Messages of the round may be left to deliver.
    pub(super) async fn inject(
        &mut self,
        injection: Injection,
        round: &Round,
    ) -> anyhow::Result<()> {
        let Injection { fault, proxy } = injection;
        let proxies = self.proxies;
        let before = self.history.acknowledged.len();
        let injected = match (fault, proxy.map(|index| &proxies[index])) {
            (Fault::Kill | Fault::Terminate | Fault::CutSocket, _) => {
                self.interrupt(fault, self.pace.mul_f64(round.moment)).await
            }
            (Fault::Redeliver, _) => self.deliver().await.map(|()| (true, None)),
            (Fault::Silence, Some(proxy)) => self.silence(proxy).await,
            (Fault::DownAtStart, Some(proxy)) => self.down_at_start(proxy).await,
            (_, Some(proxy)) => self.outage(proxy, fault).await,
            _ => self.kill_after_ack(fault, round.moment).await,
        };
        // A fault is recorded even if the sink never recovered from it.
        let (hit, exit) = *injected.as_ref().unwrap_or(&(true, None));
        self.history.events.push(Event {
            fault: Some(fault),
            proxy,
            at: round.messages.start,
            during: before..self.history.acknowledged.len(),
            hit,
            exit,
        });
        injected.map(drop)
    }

    /// Sends an earlier message of every key again.
    pub(in crate::verify) async fn redeliver(&mut self) -> anyhow::Result<()> {
        self.deadline.start_round();
        self.is_round_without_fault = false;
        let end = self.history.end();
        let acks = self.history.acknowledged.len();
        self.history.events.push(Event {
            fault: Some(Fault::Redeliver),
            proxy: None,
            at: end - 1,
            during: acks..acks,
            hit: true,
            exit: None,
        });
        let pending = self.redeliveries(0..end);
        self.batches = Batch::split(pending, self.args.streams, self.messages);
        self.deliver().await
    }

    /// For each key in `among`, an earlier message that was acknowledged.
    pub(super) fn redeliveries(&mut self, among: Range<u32>) -> Vec<Pending> {
        let history = &self.history;
        let Some(schedule) = &self.messages.schedule else {
            return Vec::new();
        };
        let is_acknowledged =
            |index| index < history.end() && !history.diverted.contains_key(&index);
        let picked = schedule.redeliveries(among, is_acknowledged, &mut self.random);
        picked.into_iter().map(Pending::again).collect()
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
        let mut answers = None;
        let grace = self.grace();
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
        let was_answered = answers.is_some();
        let deadline = Instant::now() + grace;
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
        let args = self.args;
        let before = self.history.acknowledged.len();
        self.deadline.extend(args.outage);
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
        let wait = if self.history.acknowledged.len() > before {
            args.settle.max(args.outage)
        } else {
            Duration::ZERO
        };
        match timeout(wait, &mut outage).await {
            Ok(()) => {}
            Err(_) if proxy.is_failing() => outage.await,
            Err(_) => return Ok((false, None)),
        }
        Ok((true, None))
    }

    /// A sink may look something up only once, such as a schema, and then no later outage of that
    /// destination would meet it.
    async fn down_at_start(&mut self, proxy: &Proxy) -> anyhow::Result<Injected> {
        let exit = self.sink.kill().await?;
        let (hit, _) = self.outage(proxy, Fault::DownAtStart).await?;
        Ok((hit, exit))
    }

    /// A sink that acknowledges first and writes later is given time to notice the silence.
    /// Otherwise the next restart would free it, and hide that it has no time-out.
    async fn silence(&mut self, proxy: &Proxy) -> anyhow::Result<Injected> {
        let injected = self.outage(proxy, Fault::Silence).await?;
        let noticed = proxy.until_silence_is_noticed();
        match self.deadline.wait("to connect again", noticed).await {
            Some(()) => Ok(injected),
            None => Err(self.gave_up().into()),
        }
    }
}

/// Tokio's timer counts whole milliseconds, which is as long as a whole commit may take.
async fn pause(time: Duration) {
    const PRECISE: Duration = Duration::from_millis(10);
    if time < PRECISE {
        drop(tokio::task::spawn_blocking(move || std::thread::sleep(time)).await)
    } else {
        sleep(time).await
    }
}
