//! Sends batches through the engine, one at a time.

use std::{cmp::Reverse, collections::HashSet};

use anyhow::{Context, bail};
use udsink::Datum;
use udsink::testing::{Delivery, Engine, Fate};

use super::pod::{Pod, Remotes};
use super::summary::{Row, Status, Summary};
use super::{args::Args, batches::Batches, progress::Progress};
use crate::{error::Failed, signals::Signals, terminal};

/// How much of the error that ends a run is shown: enough for the remedy that it may end in.
const ERROR_WIDTH: usize = 2000;

pub(super) struct Sender<'a> {
    pub(super) args: &'a Args,
    pub(super) pod: &'a mut Pod,
    pub(super) summary: &'a mut Summary,
    pub(super) signals: &'a mut Signals,
}

impl Sender<'_> {
    /// Returns once every message of the input is settled, or says why not.
    pub(super) async fn send_all(
        &mut self,
        batches: &Batches,
        sinks: &Remotes,
    ) -> anyhow::Result<()> {
        let engine = engine(self.args, sinks);
        let mut progress = Progress::new(!batches.typed);
        let mut noted = HashSet::new();
        while let Some(batch) = self.watch(batches.next(), &mut progress).await?? {
            let delivery = engine.run(batch.datums.iter().cloned());
            let delivered = self.watch(delivery, &mut progress).await;
            let retry_counts = sinks.primary.take_retry_counts().await;
            let deliveries = match delivered {
                Ok(deliveries) => deliveries,
                // The engine acknowledges a batch to its source whole, or not at all.
                Err(Failed(cause)) => {
                    let rows = batch
                        .datums
                        .iter()
                        .zip(batch.lines)
                        .map(|(datum, line)| Row {
                            id: datum.id(),
                            line,
                            attempts: 1 + retry_counts.get(datum.id()).unwrap_or(&0),
                            status: Status::Failed,
                            error: Some("the run ended during its batch"),
                            reason: None,
                            reason_kind: None,
                        });
                    self.summary.add(&rows.collect::<Vec<_>>())?;
                    bail!(Failed(cause));
                }
            };

            print_unrouted(&deliveries, sinks, &mut noted).context("cannot write to stdout")?;
            let rows: Vec<_> = deliveries.iter().zip(batch.lines).map(row).collect();
            self.summary.add(&rows)?;
            // A message that was only waiting to be forwarded has failed too, but has no error.
            let failed = rows.iter().filter(|row| row.status == Status::Failed);
            if let Some(row) = failed.min_by_key(|row| (Reverse(row.attempts), row.error.is_none()))
            {
                bail!(Failed(format!(
                    "the message on line {} ran out of retries, so no later batch was sent: \
                     see --retries and --on-failure\nIts last error: {}",
                    row.line,
                    terminal::excerpt(row.error.unwrap_or_default(), ERROR_WIDTH),
                )));
            }
        }
        Ok(())
    }

    /// Awaits `work`, unless a sink's fault or a signal comes first.
    async fn watch<T>(
        &mut self,
        work: impl Future<Output = T>,
        progress: &mut Progress,
    ) -> Result<T, Failed> {
        tokio::select! {
            biased;
            interrupted = self.signals.next() => Err(interrupted),
            never = progress.show(self.summary) => match never {},
            done = work => Ok(done),
            fault = self.pod.fault() => Err(fault),
        }
    }
}

fn engine<'a>(args: &Args, sinks: &'a Remotes) -> Engine<'a> {
    let mut engine = Engine::new(&sinks.primary)
        .batch_size(args.batch_size as usize)
        .retries(args.retries.into())
        .backoff(args.backoff)
        .on_failure(args.on_failure);
    if let Some(sink) = &sinks.fallback {
        engine = engine.fallback(sink);
    }
    if let Some(sink) = &sinks.on_success {
        engine = engine.on_success(sink);
    }
    engine
}

fn row((delivery, line): (&Delivery, u64)) -> Row<'_> {
    let forwarded = delivery.forwarded.as_ref();
    Row {
        id: delivery.datum.id(),
        line,
        status: Status::from(delivery.fate),
        attempts: delivery.attempts,
        error: delivery.error.as_deref(),
        reason: forwarded.and_then(Datum::fallback_reason),
        reason_kind: forwarded.and_then(Datum::fallback_kind),
    }
}

/// Prints the messages that had no sink to go to, with one note for each kind.
fn print_unrouted(
    deliveries: &[Delivery],
    sinks: &Remotes,
    noted: &mut HashSet<Fate>,
) -> std::io::Result<()> {
    let mut lines = String::new();
    for delivery in deliveries {
        let stops_without = |need| format!("they stop the engine unless {need} is configured");
        let (kind, in_a_cluster) = match delivery.fate {
            Fate::Fallback if sinks.fallback.is_none() => {
                ("fallback", stops_without("`sink.fallback`"))
            }
            Fate::OnSuccess if sinks.on_success.is_none() => {
                ("on-success", stops_without("`sink.onSuccess`"))
            }
            Fate::Serve => ("serve", stops_without("a serving store")),
            Fate::Nack => ("nack", "they go back to the source".to_owned()),
            _ => continue,
        };
        if noted.insert(delivery.fate) {
            terminal::note(format_args!(
                "{kind} messages have no sink here, so they are printed. In a cluster {in_a_cluster}"
            ));
        }
        let message = delivery.forwarded.as_ref().unwrap_or(&delivery.datum);
        let id = message.id();
        let keys = message.keys().collect::<Vec<_>>();
        let value = String::from_utf8_lossy(message.value());
        lines += &terminal::plain(&format!("{kind}: {id} {keys:?} {value}"));
        lines.push('\n');
    }
    terminal::print(lines)
}
