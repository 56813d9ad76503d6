//! One run, from the sink's first start to the last reading of the destination.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tokio::time::Instant;
use udsink_conformance::launch::Launch;

use super::read::{Endless, Reading, read};
use super::{args::Args, engine::Engine, plan::Plan, proxy::Proxy};
use super::{evidence::Evidence, sink::Sink, templates::Templates};
use crate::{error::Failed, terminal};

const REDRAW: Duration = Duration::from_millis(500);
const FIRST_READ_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_READ_PAUSE: Duration = Duration::from_secs(2);

struct Trial<'a> {
    args: &'a Args,
    templates: &'a Templates,
    engine: Engine<'a>,
    /// A line on stderr, if that is a terminal. It is erased when dropped.
    progress: ProgressBar,
    halted: Option<String>,
}

pub(super) async fn run(
    args: &Args,
    templates: &Templates,
    plan: Plan,
    launch: Launch,
    proxy: Option<&Proxy>,
) -> anyhow::Result<Evidence> {
    let style = ProgressStyle::with_template("{elapsed} {wide_msg}")?;
    let mut trial = Trial {
        args,
        templates,
        engine: Engine::new(args, templates, proxy, Sink::new(launch)),
        progress: ProgressBar::no_length().with_style(style),
        halted: None,
    };
    trial.progress.enable_steady_tick(REDRAW);
    trial.send(plan).await?;
    trial.finish().await
}

impl Trial<'_> {
    async fn send(&mut self, plan: Plan) -> anyhow::Result<()> {
        let (faults, mut injected, mut last) = (plan.faults(), 0, None);
        for round in plan {
            injected += u32::from(round.fault.is_some());
            last = round.fault.or(last);
            self.progress.set_message(match last {
                _ if round.messages.start == 0 => "starting the sink".to_owned(),
                None => self.count(round.messages.start),
                Some(fault) => {
                    let count = self.count(round.messages.start);
                    format!("{count}, fault {injected} of {faults}: {fault}")
                }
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

    fn count(&self, settled: u32) -> String {
        let [settled, all] = [settled, self.args.messages].map(|count| HumanCount(count.into()));
        format!("{settled} of {all} messages")
    }

    async fn finish(mut self) -> anyhow::Result<Evidence> {
        let mut reading = match self.engine.history.acknowledged.is_empty() {
            true => None,
            false => Some(self.settle().await?),
        };
        let stderr = self.engine.sink.stderr_tail();
        self.progress.set_message("stopping the sink");
        let exit = match self.halted {
            None => self.engine.stop().await?,
            Some(_) => self.engine.sink.kill().await.map(|_| None)?,
        };

        // What a sink writes as it stops is not lost, but may be a repeat.
        let mut late = 0;
        if let Some(reading) = &mut reading
            && (self.missing(reading) > 0 || self.args.exactly_once)
        {
            self.progress.set_message("reading the destination again");
            let missing = reading.is_ok().then(|| self.missing(reading));
            *reading = self.read().await;
            late = missing.map_or(0, |missing| missing.saturating_sub(self.missing(reading)));
        }
        if let (Some(Err(_)), Some(why)) = (&reading, &self.halted) {
            self.progress.suspend(|| terminal::note(why));
        }
        Ok(Evidence {
            history: self.engine.history,
            reading: reading.transpose()?,
            late,
            halted: self.halted,
            exit,
            stderr,
        })
    }

    /// Reads until no mark is missing, or `--settle` is over. A command that fails is run again
    /// too, because the file or table that it reads may come with the first message.
    async fn settle(&mut self) -> Result<anyhow::Result<Reading>, Endless> {
        let (deadline, mut pause) = (Instant::now() + self.args.settle, FIRST_READ_PAUSE);
        self.progress.set_message("reading the destination");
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
            (self.progress).set_message(format!("waiting for {missing} marks to show"));
            if self.halted.is_some() {
                tokio::time::sleep(pause.min(left)).await;
            } else if let Err(error) = self.engine.idle(pause.min(left)).await {
                self.halted = Some(format!("{error:#}"));
            }
            pause = LONGEST_READ_PAUSE.min(2 * pause);
        }
    }

    async fn read(&self) -> anyhow::Result<Reading> {
        read(&self.args.read, self.templates.marks, self.args.timeout).await
    }

    fn missing(&self, reading: &anyhow::Result<Reading>) -> usize {
        let acknowledged = &self.engine.history.acknowledged;
        (reading.as_ref()).map_or(acknowledged.len(), |reading| reading.missing(acknowledged))
    }
}
