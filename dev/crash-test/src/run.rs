//! The engine's part: rounds of one batch on each of two streams, some of them with a fault.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use udsink_conformance::launch::{Launch, Subject};
use udsink_proto::engine::Stream;

use crate::pod::{Pod, pause};
use crate::{Fault, Report, Sink, audit, fault::Blow, lane::Lane, name, names};

/// Only keeps a sink that hangs from hanging the test.
const PATIENCE: Duration = Duration::from_secs(120);

/// One run.
#[derive(Debug, Clone, clap::Args)]
pub struct Plan {
    /// The least number of messages.
    #[arg(long, default_value_t = 1_000_000)]
    pub messages: u64,
    /// The number of faults, which are spread over the messages.
    #[arg(long, default_value_t = 500)]
    pub faults: u64,
    /// The kinds of fault, if not all that suit the sink.
    #[arg(long, value_delimiter = ',')]
    pub only: Vec<Fault>,
    /// Decides the batches' sizes, and the faults' order and delays.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

struct Run<'a> {
    sink: Sink,
    dir: &'a Path,
    launch: Launch,
    pod: Pod,
    streams: [Stream; 2],
    lanes: [Lane; 2],
    random: fastrand::Rng,
    /// The next message's number.
    next: u64,
    /// How long a round without a fault has lately taken.
    pace: Duration,
    report: Report,
}

impl Plan {
    /// Runs the program `subject` as `sink`, in the empty directory `dir`. An error means that the
    /// run could not be finished: what it found is in the report.
    pub async fn run(&self, subject: &Path, sink: Sink, dir: &Path) -> Result<Report> {
        let kinds = match self.only.is_empty() {
            true => Fault::all_for(sink),
            false => self.only.clone(),
        };
        ensure!(
            kinds.iter().all(|fault| fault.suits(sink)),
            "{sink} has no window handler"
        );
        let command = sink.command(subject, dir);
        let launch = Launch::new(Subject::command(&command)).socket_dir(dir.join("run"));
        let mut pod = Pod::start(&launch).await?;
        let mut run = Run {
            sink,
            dir,
            launch,
            streams: pod.connect().await?,
            pod,
            lanes: Default::default(),
            random: fastrand::Rng::with_seed(self.seed),
            next: 0,
            pace: Duration::from_millis(5),
            report: Report::default(),
        };
        // Dealt like cards, so that even a short run has every kind.
        let mut deck = Vec::new();
        for done in 0..self.faults {
            run.until(self.messages * (done + 1) / (self.faults + 1))
                .await?;
            if deck.is_empty() {
                deck.clone_from(&kinds);
                run.random.shuffle(&mut deck);
            }
            let fault = deck.pop().context("there is no kind of fault")?;
            let what = || format!("fault {} ({})", done + 1, name(&fault));
            run.inflict(fault).await.with_context(what)?;
        }
        run.until(self.messages).await?;
        let mut report = run.finish().await?;
        if sink.has_windows() {
            let mut flush = tokio::process::Command::new(subject);
            let status = flush
                .args(&command[1..])
                .arg("--flush")
                .kill_on_drop(true)
                .status();
            ensure!(patiently(status).await??.success(), "the last flush failed");
            report
                .audits
                .push(audit::windows(dir, report.acknowledged)?);
        }
        if sink.has_files() {
            report.audits.push(audit::files(dir, report.acknowledged)?);
        }
        Ok(report)
    }
}

impl Run<'_> {
    async fn until(&mut self, messages: u64) -> Result<()> {
        while self.next < messages {
            self.fill();
            self.round(None).await?;
        }
        Ok(())
    }

    fn fill(&mut self) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.is_idle()) {
            let first = self.next;
            self.next += self.random.u64(1..=500);
            lane.take(first..self.next);
        }
    }

    async fn settle(&mut self) -> Result<()> {
        while !self.lanes.iter().all(Lane::is_idle) {
            self.round(None).await?;
        }
        Ok(())
    }

    async fn inflict(&mut self, fault: Fault) -> Result<()> {
        if let Some(order) = fault.order() {
            let (draft, path) = (self.dir.join("draft"), self.dir.join(names::ORDER));
            fs::write(&draft, order)?;
            fs::rename(draft, &path)?;
            let start = Instant::now();
            while path.exists() {
                ensure!(start.elapsed() < PATIENCE, "no window was delivered");
                self.until(self.next + 1).await?;
            }
        }
        if let Some(header) = fault.header() {
            // A fan-out would keep a retried message from the branch that is to fail.
            self.settle().await?;
            let branch = match (self.sink.has_files(), self.sink.has_windows()) {
                _ if fault == Fault::Crash => names::TOP,
                (true, true) if self.random.bool() => names::WINDOWS,
                (true, _) => names::FILES,
                (false, _) => names::WINDOWS,
            };
            self.lanes[0].header = Some((branch, header));
        }
        self.fill();
        self.round(Some(fault)).await?;
        let (is_hasty, is_refusal) = (
            self.sink == Sink::Hasty,
            matches!(fault, Fault::Fail | Fault::Panic),
        );
        ensure!(
            is_hasty || !is_refusal || !self.lanes[0].is_idle(),
            "no message failed"
        );
        *self.report.faults.entry(fault).or_default() += 1;
        Ok(())
    }

    async fn round(&mut self, fault: Option<Fault>) -> Result<()> {
        let (blow, start) = (fault.and_then(Fault::blow), Instant::now());
        let delay = self.pace.mul_f64(1.2 * self.random.f64());
        let lanes = self.lanes.iter_mut().zip(&mut self.streams);
        let exchanges = try_join_all(lanes.map(|(lane, stream)| lane.exchange(stream)));
        let strike = async {
            if let Some(blow) = blow {
                pause(delay).await;
                self.pod.strike(blow).await;
            }
        };
        let (breaches, ()) = patiently(async { tokio::join!(exchanges, strike) }).await?;
        let breach = breaches?.into_iter().flatten().next();
        match (fault, blow, breach) {
            (Some(Fault::Crash), ..) => self.ended(Some(1)).await?,
            (_, Some(Blow::Terminate), _) => self.ended(Some(0)).await?,
            (_, Some(Blow::Kill), breach) => {
                self.report.kills_in_batch += u64::from(breach.is_some());
                self.ended(None).await?;
            }
            (_, Some(Blow::Cut), _) => {
                self.streams = patiently(self.pod.connect()).await??;
                return Ok(());
            }
            (_, None, Some(breach)) => bail!("{breach}\n{}", self.pod.process.stderr_tail()),
            (_, None, None) => {
                self.pace = (3 * self.pace + start.elapsed()) / 4;
                return Ok(());
            }
        }
        if fault == Some(Fault::KillTwice) {
            self.pod.process = self.launch.start().await?;
            pause(self.pod.start_up.mul_f64(self.random.f64())).await;
            self.pod.strike(Blow::Kill).await;
            self.ended(None).await?;
        }
        self.pod = patiently(Pod::start(&self.launch)).await??;
        self.streams = self.pod.connect().await?;
        Ok(())
    }

    /// Waits for the process to end with `code`, or by a signal.
    async fn ended(&mut self, code: Option<i32>) -> Result<()> {
        self.pod.strike(Blow::Cut).await;
        let status = patiently(self.pod.process.wait()).await??;
        let said = self.pod.process.stderr_tail();
        ensure!(
            status.code() == code,
            "the sink ended with {status}\n{said}"
        );
        let was_flushing = fs::remove_file(self.dir.join(names::FLUSHING)).is_ok();
        self.report.kills += u64::from(code.is_none());
        self.report.kills_in_flush += u64::from(code.is_none() && was_flushing);
        Ok(())
    }

    async fn finish(mut self) -> Result<Report> {
        self.settle().await?;
        self.pod.strike(Blow::Terminate).await;
        self.ended(Some(0)).await?;
        let sum = |count: fn(&Lane) -> u64| self.lanes.iter().map(count).sum::<u64>();
        self.report.acknowledged = sum(|lane| lane.acknowledged);
        self.report.resent = sum(|lane| lane.sent) - self.next;
        Ok(self.report)
    }
}

async fn patiently<T>(work: impl Future<Output = T>) -> Result<T> {
    (tokio::time::timeout(PATIENCE, work).await).context("the sink hangs")
}
