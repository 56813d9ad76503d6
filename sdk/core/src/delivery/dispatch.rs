//! Makes the calls for the messages of a batch that go to one destination.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout_at};
use tower::Service;

use super::answer::{Answer, Fault, Report, is_stored};
use super::batch_state::BatchState;
use super::calls::{Calls, Messages, Partition};
use super::destination::{Check, Destination, Permit};
use super::destination_state::{Health, Status};
use super::options::within;
use super::partitions::Partitions;
use super::retry::scramble;
use super::subset::Subset;
use crate::error::panic;
use crate::{BoxError, Context, Datum, Outcome, Poison};

/// How often a failing partition looks whether it now counts as down.
const HEALTH_INTERVAL: Duration = Duration::from_millis(100);

/// What a call holds.
enum Load {
    Messages(Subset),
    /// A message that is sent only to check that this destination is up.
    Check {
        _alone: Check,
        datum: Datum,
    },
    /// The same, for another partition's destination.
    CheckElsewhere {
        _alone: Check,
        datum: Datum,
    },
}

/// Why messages are left when no more calls are made.
#[derive(Clone, Copy)]
enum Ending {
    Stopping,
    HoldLimit,
    PartitionDown,
}

/// Times how long the messages have gone without an answer.
struct Hold {
    /// When they last had one, or arrived.
    answered: Instant,
    /// When the first of their calls started that has failed since, other than by throttling.
    failing_since: Option<Instant>,
}

impl Hold {
    fn note(&mut self, report: &Report, started: Instant, now: Instant) {
        if report.is_answered {
            (self.answered, self.failing_since) = (now, None);
        } else if report.throttled < report.len {
            self.failing_since.get_or_insert(started);
        }
    }

    /// Waiting for a turn, or being throttled, counts only while no other call gets an answer.
    fn since(&self, status: &Status) -> Option<Instant> {
        let since = self.failing_since.or(status.unanswered_since)?;
        Some(since.max(self.answered))
    }
}

/// Gives an outcome for each message, except for those that are behind one that failed.
pub(super) async fn dispatch<S, M, R>(
    service: &Mutex<S>,
    messages: &M,
    partitions: &Partitions,
    partition: &Partition,
    context: &Context,
) -> Vec<Option<Outcome>>
where
    S: Service<R, Error: Into<BoxError>>,
    M: Calls<S::Response, Request = R>,
{
    let destination = &partitions.get(partition.name.as_deref());
    let options = &destination.shared.options;
    let mut batch = BatchState::new(messages, partition.range.clone(), destination);
    let mut running = FuturesUnordered::new();
    // Kept from one pass to the next, because it holds this batch's place in the line.
    let mut admission = pin!(admit(service, destination));
    let mut stopping = pin!(context.stopping());
    let mut now = Instant::now();
    let mut hold = Hold {
        answered: now,
        failing_since: None,
    };
    let (mut has_called, mut is_stopping) = (false, false);
    let ending = loop {
        // A batch that arrives during a stop still gets one call, if that need not wait.
        is_stopping |= context.is_lost() || (has_called && context.is_stopping());
        let (has_call, status) = (batch.has_call(now), destination.status(now));
        let deadline = hold.since(&status).unwrap_or(now) + options.retry.hold_limit;
        let ending = match status.partition {
            _ if is_stopping => Some(Ending::Stopping),
            Health::Down { may_probe } if !(may_probe && has_call && running.is_empty()) => {
                Some(Ending::PartitionDown)
            }
            Health::Down { .. } => None,
            _ => (deadline <= now && hold.since(&status).is_some()).then_some(Ending::HoldLimit),
        };
        let has_work = has_call || batch.next_due().is_some();
        if running.is_empty() && (!has_work || ending.is_some()) {
            break ending.filter(|_| has_work);
        }
        // A check runs alone, so the calls before it must end.
        let width = match wants_check(&batch, &status) {
            true => 1,
            false => options.width(),
        };
        let may_start = has_call && ending.is_none() && running.len() < width;
        if !may_start {
            admission.set(admit(service, destination));
        }
        let health = (status.partition != Health::Up).then(|| now + HEALTH_INTERVAL);
        let times = [batch.next_due(), health, Some(deadline)];
        let idle = async {
            destination.publish();
            match times.into_iter().flatten().filter(|&time| time > now).min() {
                _ if ending.is_some() => pending().await,
                Some(time) => timeout_at(time, &mut stopping).await.is_ok(),
                None => (&mut stopping).map(|()| true).await,
            }
        };
        let (mut permit, ready) = tokio::select! {
            biased;
            Some((load, permit, answer)) = running.next() => {
                now = Instant::now();
                record(&mut batch, &mut hold, destination, (load, permit, answer), now);
                continue;
            }
            admitted = &mut admission, if may_start => admitted,
            has_stopped = idle => {
                (now, is_stopping) = (Instant::now(), has_stopped);
                continue;
            }
        };
        admission.set(admit(service, destination));
        now = Instant::now();
        if permit.is_outdated(now) || context.is_lost() || (has_called && context.is_stopping()) {
            continue;
        }

        // A partition that may be down gets one message, and little time for it.
        let probe_time = match status.partition {
            Health::Down { .. } => Some(destination.probe_time()),
            Health::LastChance => options.divert_after.max(Some(destination.probe_time())),
            _ => None,
        };
        let check = (running.is_empty() && probe_time.is_none())
            .then(|| check(&batch, partitions, destination, now))
            .flatten();
        has_called = true;
        permit.start(check.is_some(), now);
        let most = probe_time.map_or(usize::MAX, |_| 1);
        let load = check.unwrap_or_else(|| Load::Messages(batch.take(most, permit.call.is_probe)));

        let sent = ready.and_then(|mut service| {
            let request = match &load {
                Load::Messages(part) => messages.request(part),
                Load::Check { datum, .. } | Load::CheckElsewhere { datum, .. } => {
                    messages.request_of(datum)
                }
            }?;
            Ok(panic::catch_fn(|| service.call(request))?)
        });
        running.push(async move {
            let len = match &load {
                Load::Messages(part) => part.len(),
                _ => 1,
            };
            let call = async {
                let reply = within(options.timeout, panic::catch(sent?)).await??;
                Ok(messages.results(reply.map_err(Into::into)?, len))
            };
            let answer = within(probe_time, call).await;
            let silent = |_| Err("a probe got no answer in time".into());
            (load, permit, answer.unwrap_or_else(silent))
        });
    };
    if let Some(ending) = ending {
        end(&mut batch, destination, ending);
    }
    batch.finish()
}

/// Waits for the destination, and then for the service, so that a rate limit holds no call that is
/// under way.
async fn admit<'a, S, R>(
    service: &'a Mutex<S>,
    destination: &'a Destination,
) -> (Permit<'a>, Result<MutexGuard<'a, S>, BoxError>)
where
    S: Service<R, Error: Into<BoxError>>,
{
    let permit = destination.admit().await;
    let mut service = service.lock().await;
    let ready = panic::catch(poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)));
    let ready = match within(destination.shared.options.timeout, ready).await {
        Ok(Ok(ready)) => ready,
        Ok(Err(panic)) => Err(panic.into()),
        Err(_) => Err("the service was not ready within the time that `.timeout(..)` sets".into()),
    };
    (permit, ready.map(|()| service))
}

fn wants_check(batch: &BatchState<'_, impl Messages>, status: &Status) -> bool {
    status.may_check && (status.partition == Health::MaybeAllDown || batch.needs_check(status))
}

/// The call that shows whether failures are the fault of the messages, of their partition, or of
/// neither, if that is needed now.
fn check(
    batch: &BatchState<'_, impl Messages>,
    partitions: &Partitions,
    destination: &Arc<Destination>,
    now: Instant,
) -> Option<Load> {
    let status = (destination.shared.options.sends_again()).then(|| destination.status(now));
    let status = status.filter(|status| wants_check(batch, status))?;
    let seed = scramble(destination.shared.started());
    if status.partition == Health::MaybeAllDown
        && let Some((_alone, datum)) = partitions.check_any(seed)
    {
        return Some(Load::CheckElsewhere { _alone, datum });
    }
    let (_alone, stored) = (batch.needs_check(&status)).then(|| destination.start_check(1))??;
    let datum = stored.or_else(|| batch.later_message(seed))?;
    Some(Load::Check { _alone, datum })
}

fn record<R>(
    batch: &mut BatchState<'_, impl Messages>,
    hold: &mut Hold,
    destination: &Destination,
    (load, permit, answer): (Load, Permit<'_>, Answer<R>),
    now: Instant,
) where
    R: AsRef<[Result<Outcome, BoxError>]> + IntoIterator<Item = Result<Outcome, BoxError>>,
{
    if let Load::Messages(part) = &load {
        let report = batch.record(part, &permit, answer, now);
        hold.note(&report, permit.call.started, now);
        return permit.finish(report, now);
    }
    // A check's message is settled by another call, so only the destination learns anything.
    let mut report = Report::of(1);
    let result = answer.and_then(|results| results.into_iter().next().ok_or("no result")?);
    match (load, result) {
        (Load::CheckElsewhere { .. }, result) if is_stored(&result) => {
            return destination.shared.stored(permit.call.number);
        }
        (Load::CheckElsewhere { .. }, _) => return,
        (_, result) if is_stored(&result) => {
            (report.stored, report.is_answered) = (1, true);
            permit.stored();
        }
        (_, result) => report.add(&Fault::of_check(result)),
    }
    permit.finish(report, now);
}

fn end(batch: &mut BatchState<'_, impl Messages>, destination: &Destination, ending: Ending) {
    let (metrics, name) = (&destination.shared.metrics, destination.name.as_deref());
    let fault = destination.fault().or_else(|| batch.last_fault());
    let cause = fault.as_ref().map_or("its calls fail", Fault::text);
    match ending {
        Ending::Stopping => {
            batch.fail_rest(&Outcome::failure("not sent, because the sink is stopping"));
        }
        Ending::HoldLimit => {
            let text = format!("not sent, because the destination stores nothing: {cause}");
            metrics.handed_back(name, batch.fail_rest(&Outcome::failure(text)), cause);
        }
        Ending::PartitionDown => {
            let (partition, time) = (
                name.unwrap_or_default(),
                destination.shared.options.divert_after,
            );
            let reason = format!(
                "the partition `{partition}` has stored nothing for {:?}, although others have: {cause}",
                time.unwrap_or_default()
            );
            let poison = Poison::new(reason).kind("partition_down");
            metrics.diverted(name, batch.divert_rest(&poison), cause);
        }
    }
}
