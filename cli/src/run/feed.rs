//! Batches through the engine, one at a time.

use std::collections::HashSet;

use anyhow::{Context, bail};
use prost::Message;
use udsink::Datum;
use udsink::testing::{Delivery, Engine, Fate};

use super::pod::{Pod, Remotes};
use super::summary::{Row, Status, Summary};
use super::{args::Args, batches::Batches, progress::Progress};
use crate::{error::Failed, input::Entry, signals::Signals, terminal};

pub(super) struct Feed<'a> {
    pub(super) args: &'a Args,
    pub(super) pod: &'a mut Pod,
    pub(super) summary: &'a mut Summary,
    pub(super) signals: &'a mut Signals,
}

impl Feed<'_> {
    /// Returns once every message of the input is settled, or says why not.
    pub(super) async fn all(
        &mut self,
        mut batches: Batches,
        sinks: &Remotes,
    ) -> anyhow::Result<()> {
        let engine = engine(self.args, sinks);
        let mut progress = Progress::new(!batches.typed);
        let mut noted = HashSet::new();
        while let Some(batch) = self.watch(batches.next(), &mut progress).await?? {
            let origins: Vec<_> = (batch.iter())
                .map(|entry| (entry.request.id.clone(), entry.line))
                .collect();
            let datums = batch.into_iter().map(datum);
            let delivered = self.watch(engine.run(datums), &mut progress).await;
            let retry_counts = sinks.primary.take_retry_counts().await;
            let deliveries = match delivered {
                Ok(deliveries) => deliveries,
                // The engine acknowledges a batch to its source whole, or not at all.
                Err(Failed(cause)) => {
                    let rows = origins.into_iter().map(|(id, line)| Row {
                        attempts: 1 + retry_counts.get(&id).unwrap_or(&0),
                        id,
                        line,
                        status: Status::Failed,
                        error: Some("the run ended during its batch".to_owned()),
                        reason: None,
                    });
                    self.summary.add(&rows.collect::<Vec<_>>())?;
                    bail!(Failed(cause));
                }
            };

            print_unrouted(&deliveries, sinks, &mut noted).context("cannot write to stdout")?;
            let rows: Vec<_> = origins.into_iter().zip(deliveries).map(row).collect();
            self.summary.add(&rows)?;
            if let Some(row) = rows.iter().find(|row| row.status == Status::Failed) {
                bail!(Failed(format!(
                    "the message on line {} ran out of retries, so no later batch was sent: \
                     see --retries and --on-failure",
                    row.line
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

fn datum(entry: Entry) -> Datum {
    Datum::decode(entry.request.encode_to_vec().into()).expect("a request is a datum")
}

fn row(((id, line), delivery): ((String, u64), Delivery)) -> Row {
    Row {
        id,
        line,
        status: Status::from(delivery.fate),
        attempts: delivery.attempts,
        error: delivery.error,
        reason: (delivery.forwarded.as_ref())
            .and_then(Datum::fallback_reason)
            .map(String::from),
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
        let (kind, need) = match delivery.fate {
            Fate::Fallback if sinks.fallback.is_none() => ("fallback", "`sink.fallback`"),
            Fate::OnSuccess if sinks.on_success.is_none() => ("on-success", "`sink.onSuccess`"),
            Fate::Serve => ("serve", "a serving store"),
            _ => continue,
        };
        let Some(message) = &delivery.forwarded else {
            continue;
        };
        if noted.insert(delivery.fate) {
            terminal::note(format_args!(
                "{kind} messages have no sink here, so they are printed. \
                 In a cluster they stop the engine unless {need} is configured"
            ));
        }
        let (id, keys) = (message.id(), message.keys().collect::<Vec<_>>());
        let value = String::from_utf8_lossy(message.value());
        lines += &terminal::plain(&format!("{kind}: {id} {keys:?} {value}"));
        lines.push('\n');
    }
    terminal::print(lines)
}
