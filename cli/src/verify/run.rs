//! One run, from the sink's first start to the last reading of the destination.

use std::{collections::HashSet, time::Duration};

use indicatif::HumanCount;
use tokio::time::Instant;
use udsink_conformance::launch::Launch;

use super::evidence::{Evidence, LastRedelivery};
use super::read::{Endless, Reading, read};
use super::{args::Args, engine::Engine, messages::Messages, proxy::Proxy, writes};
use super::{plan::Plan, progress::Progress};
use crate::error::Failed;

const FIRST_READ_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_READ_PAUSE: Duration = Duration::from_secs(2);

struct Run<'a> {
    args: &'a Args,
    messages: &'a Messages,
    plan: &'a Plan,
    engine: Engine<'a>,
    progress: &'a Progress,
    /// Why the run was cut short.
    halted: Option<String>,
}

pub(super) async fn run(
    args: &Args,
    messages: &Messages,
    plan: &Plan,
    launch: Launch,
    proxies: &[Proxy],
) -> anyhow::Result<Evidence> {
    let progress = &Progress::new()?;
    let mut run = Run {
        args,
        messages,
        plan,
        engine: Engine::new(args, messages, plan, proxies, progress, launch),
        progress,
        halted: None,
    };
    run.send().await?;
    let last_redelivery = run.redeliver().await?;
    run.finish(last_redelivery).await
}

impl Run<'_> {
    async fn send(&mut self) -> anyhow::Result<()> {
        let faults = self.plan.faults;
        let mut injected = 0;
        let mut last = None;
        for round in self.plan.clone() {
            injected += u32::from(round.fault.is_some());
            last = round.fault.map(|injection| injection.fault).or(last);
            let [settled, all] = [round.messages.start, self.plan.messages].map(u64::from);
            let count = format!("{} of {} messages", HumanCount(settled), HumanCount(all));
            self.progress.stage(match last {
                _ if settled == 0 => "starting the sink".to_owned(),
                None => count,
                Some(fault) => format!("{count}, fault {injected} of {faults}: {fault}"),
            });
            if let Err(error) = self.engine.play(&round).await {
                let Failed(why) = error.downcast()?;
                self.halted = Some(match last {
                    Some(fault) => format!("after fault {injected} ({fault}), {why}"),
                    None => why,
                });
                break;
            }
        }
        Ok(())
    }

    /// Ends a run that has keys with a redelivery. The destination is read before it too, which
    /// tells a write that was lost from one that the redelivery undid.
    async fn redeliver(&mut self) -> anyhow::Result<Option<LastRedelivery>> {
        let has_stored = !self.engine.history.acknowledged.is_empty();
        if !self.plan.ends_with_redelivery || self.halted.is_some() || !has_stored {
            return Ok(None);
        }
        let reading = self.settle().await?;
        if self.halted.is_some() {
            return Ok(None);
        }
        let redelivery = LastRedelivery {
            event: self.engine.history.events.len(),
            wrong_before: reading.map_or(HashSet::new(), |reading| self.wrong(&reading).collect()),
        };
        self.progress.stage("sending earlier messages again");
        let mut sent = self.engine.redeliver().await;
        if sent.is_ok()
            && let Some(round) = self.plan.last_round()
        {
            sent = self.engine.play(&round).await;
        }
        if let Err(error) = sent {
            let Failed(why) = error.downcast()?;
            self.halted = Some(format!("after the last redelivery, {why}"));
        }
        Ok(Some(redelivery))
    }

    async fn finish(mut self, last_redelivery: Option<LastRedelivery>) -> anyhow::Result<Evidence> {
        let mut reading = if self.engine.history.acknowledged.is_empty() {
            None
        } else {
            Some(self.settle().await?)
        };
        let stderr = self.engine.sink.stderr_tail();
        self.progress.stage("stopping the sink");
        let exit = match self.halted {
            None => self.engine.stop().await?,
            Some(_) => self.engine.sink.kill().await.map(|_| None)?,
        };

        // What a sink writes as it stops is not lost, but it may be a repeat or a stale write.
        let mut late = 0;
        if let Some(reading) = &mut reading
            && (self.missing(reading) > 0 || self.args.exactly_once || self.plan.keys > 0)
        {
            self.progress.stage("reading the destination again");
            let missing = reading.is_ok().then(|| self.missing(reading));
            *reading = self.read().await;
            late = missing.map_or(0, |missing| missing.saturating_sub(self.missing(reading)));
        }
        if let Some(Err(_)) = &reading
            && let Some(why) = &self.halted
        {
            self.progress.note(why);
        }
        let history = self.engine.history;
        let reading = reading.transpose()?;
        let counts = reading.as_ref().map_or(&[][..], |reading| &reading.counts);
        Ok(Evidence {
            writes: writes::check(self.messages, &history, counts),
            history,
            reading,
            last_redelivery,
            late,
            halted: self.halted,
            exit,
            stderr,
        })
    }

    /// Reads until every write shows, or `--settle` is over. A command that fails is run again
    /// too, because the file or table that it reads may come with the first message.
    async fn settle(&mut self) -> Result<anyhow::Result<Reading>, Endless> {
        let deadline = Instant::now() + self.args.settle;
        let mut pause = FIRST_READ_PAUSE;
        self.progress.stage("reading the destination");
        loop {
            let reading = match self.read().await.map_err(anyhow::Error::downcast) {
                Ok(reading) => Ok(reading),
                Err(Ok(endless)) => return Err(endless),
                Err(Err(error)) => Err(error),
            };
            let left = deadline.saturating_duration_since(Instant::now());
            let missing = HumanCount(self.missing(&reading) as u64);
            if missing.0 == 0 || left.is_zero() {
                return Ok(reading);
            }
            self.progress
                .stage(format!("waiting for {missing} writes to show"));
            if self.halted.is_some() {
                tokio::time::sleep(pause.min(left)).await;
            } else if let Err(error) = self.engine.idle(pause.min(left)).await {
                self.halted = Some(format!("{error:#}"));
            }
            pause = LONGEST_READ_PAUSE.min(2 * pause);
        }
    }

    async fn read(&self) -> anyhow::Result<Reading> {
        read(&self.args.read, self.messages.marks, self.args.timeout).await
    }

    /// The indexes of the writes that a reading does not show as it should.
    fn wrong(&self, reading: &Reading) -> impl Iterator<Item = u32> + use<> {
        let writes = writes::check(self.messages, &self.engine.history, &reading.counts);
        writes
            .into_iter()
            .filter_map(|write| (!write.is_right).then_some(write.index))
    }

    fn missing(&self, reading: &anyhow::Result<Reading>) -> usize {
        let all = self.engine.history.acknowledged.len();
        reading
            .as_ref()
            .map_or(all, |reading| self.wrong(reading).count())
    }
}
