//! A destination with every fault that the driver must cope with. A message is its number.

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use udsink::{Batch, BoxError, Item, Poison, Throttled, TimedOut};

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub(crate) struct Traits {
    pub(crate) seed: u64,
    pub(crate) per_call: Duration,
    pub(crate) per_message: Duration,
    /// How many calls it takes at once, from each of these times on. It refuses more.
    pub(crate) slots: Vec<(Duration, usize)>,
    pub(crate) quota: Option<(u32, Quota)>,
    /// The share of calls that meet each of these at random.
    pub(crate) stray_refusals: f64,
    pub(crate) stray_failures: f64,
    pub(crate) hangs: f64,
    /// The share of messages that fail at random, where each has a result of its own.
    pub(crate) stray_items: f64,
    pub(crate) outages: Vec<(Range<Duration>, Outage)>,
    /// The share of messages that it calls poison, and that it always answers with a plain error.
    pub(crate) poison: f64,
    pub(crate) always_fail: f64,
    pub(crate) is_first_poison: bool,
    /// Whether its answer to the messages that always fail is recognised, as suspected poison.
    pub(crate) is_suspected: bool,
    pub(crate) repeats: Repeats,
    /// With any, calls queue for these workers, who also serve the calls that were given up.
    pub(crate) workers: usize,
    /// Whether it applies a call that was given up, within as long again as the call ran.
    pub(crate) lands_late: bool,
    /// After this long, it answers a call that hangs or queues with `TimedOut`.
    pub(crate) gives_up_after: Option<Duration>,
}

/// What it does with a message that it has stored before.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Repeats {
    #[default]
    Applies,
    Ignores,
    /// With a 409, which is suspected poison.
    Refuses,
}

impl Traits {
    pub(crate) fn is_poison(&self, message: i64) -> bool {
        (self.is_first_poison && message == 0)
            || (self.poison > 0.0 && roll((self.seed, message)) < self.poison)
    }

    pub(crate) fn always_fails(&self, message: i64) -> bool {
        let share = self.always_fail;
        share > 0.0 && 1.0 - roll((self.seed, message)) < share
    }
}

/// How calls are counted against a quota per second.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Quota {
    Bucket { burst: u32 },
    FixedWindow,
    SlidingWindow,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Outage {
    Fails,
    Throttles,
    AsksToWait(Duration),
    Hangs,
    CallsAllPoison,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) calls: Vec<(Duration, usize)>,
    /// The messages of each call.
    pub(crate) sent: Vec<Vec<i64>>,
    pub(crate) refused: usize,
    /// The calls that hung, or were given up in the queue.
    pub(crate) hangs: u32,
    /// Those, and the calls that were only too large.
    pub(crate) given_up: u32,
    pub(crate) strays: u32,
    /// Each write's time and message.
    pub(crate) writes: Vec<(Duration, i64)>,
    pub(crate) most_in_flight: usize,
    in_flight: usize,
    /// The tokens that have been used and as of when, and the calls of the last second.
    used: (f64, Duration),
    recent: VecDeque<Duration>,
    pub(crate) stored: HashSet<i64>,
    /// When each worker is next free.
    free_at: Vec<Instant>,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) traits: Arc<Traits>,
    start: Instant,
    log: Arc<Mutex<Seen>>,
}

/// Counts a call as under way until it ends or is given up.
struct InFlight<'a> {
    model: &'a Model,
    /// Empty once the call has been served.
    messages: &'a [i64],
    started: Instant,
    done_at: Option<Instant>,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let model = self.model.clone();
        let now = Instant::now();
        model.log().in_flight -= 1;
        if self.messages.is_empty() {
            return;
        }
        model.log().hangs += u32::from(self.done_at.is_none() || model.traits.workers > 0);
        model.log().given_up += 1;
        let ran = now - self.started;
        let by_chance = now + ran.mul_f64(0.9 * roll((self.messages, ran)));
        let lands_at = self.done_at.unwrap_or(by_chance);
        if model.traits.lands_late && lands_at + 2 * MILLI < now + ran {
            let messages = self.messages.to_vec();
            tokio::spawn(async move {
                sleep_until(lands_at).await;
                let _ = model.store_all(&messages);
            });
        }
    }
}

/// A number from 0 to 1 that looks random.
pub(crate) fn roll(what: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

impl Model {
    pub(crate) fn new(traits: Traits) -> Self {
        Self {
            traits: Arc::new(traits),
            start: Instant::now(),
            log: Arc::default(),
        }
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Seen> {
        self.log.lock().unwrap()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn refused_share(&self) -> f64 {
        let log = self.log();
        log.refused as f64 / log.calls.len() as f64
    }

    /// The messages that were written in a span of time, for each second of it.
    pub(crate) fn rate(&self, span: Range<Duration>) -> f64 {
        let log = self.log();
        let writes = log.writes.iter().filter(|write| span.contains(&write.0));
        writes.count() as f64 / (span.end - span.start).as_secs_f64()
    }

    pub(crate) async fn each(self, item: Item<i64>) -> Result<(), BoxError> {
        self.atomic(&[item.value]).await
    }

    pub(crate) async fn batch(self, batch: Batch<i64>) -> Result<(), BoxError> {
        self.atomic(&Vec::from_iter(batch.values().copied())).await
    }

    /// Stores all of the messages, or none.
    pub(crate) async fn atomic(&self, messages: &[i64]) -> Result<(), BoxError> {
        self.receive(messages).await?;
        self.store_all(messages)
    }

    fn store_all(&self, messages: &[i64]) -> Result<(), BoxError> {
        messages
            .iter()
            .try_for_each(|&message| self.judge(message))?;
        messages.iter().for_each(|&message| self.write(message));
        Ok(())
    }

    /// Gives a result for each message.
    pub(crate) async fn bulk(
        self,
        batch: Batch<i64>,
    ) -> Result<Vec<Result<(), BoxError>>, BoxError> {
        self.receive(&Vec::from_iter(batch.values().copied()))
            .await?;
        let store = |&message: &i64| {
            if roll((self.traits.seed, message, self.elapsed())) < self.traits.stray_items {
                self.log().strays += 1;
                return Err("the row is locked".into());
            }
            self.store_all(&[message])
        };
        Ok(batch.values().map(store).collect())
    }

    pub(crate) fn write(&self, message: i64) {
        let mut log = self.log();
        if log.stored.insert(message) || self.traits.repeats == Repeats::Applies {
            log.writes.push((self.elapsed(), message));
        }
    }

    pub(crate) fn judge(&self, message: i64) -> Result<(), BoxError> {
        if self.traits.is_poison(message) || self.outage() == Some(Outage::CallsAllPoison) {
            Err(Poison::new(format!("{message} is bad")).into())
        } else if self.traits.always_fails(message) && self.traits.is_suspected {
            Err(Poison::new("500").suspected().into())
        } else if self.traits.always_fails(message) {
            Err("500".into())
        } else if self.traits.repeats == Repeats::Refuses && self.log().stored.contains(&message) {
            Err(Poison::new("409").suspected().kind("repeat").into())
        } else {
            Ok(())
        }
    }

    fn outage(&self) -> Option<Outage> {
        let (now, mut outages) = (self.elapsed(), self.traits.outages.iter());
        Some(outages.find(|outage| outage.0.contains(&now))?.1)
    }

    /// All that may befall a call, whatever its messages are.
    pub(crate) async fn receive(&self, messages: &[i64]) -> Result<(), BoxError> {
        let traits = &self.traits;
        let len = messages.len();
        let (fault, hangs) = {
            let (now, mut log) = (self.elapsed(), self.log());
            log.calls.push((now, len));
            log.sent.push(messages.to_vec());
            let luck = roll((traits.seed, "call", log.calls.len()));
            let is_stray = |share| luck < share;
            let slots = traits.slots.iter().rfind(|slots| slots.0 <= now);
            let is_full = slots.is_some_and(|slots| log.in_flight >= slots.1);
            let fault: Option<BoxError> = match self.outage() {
                Some(Outage::Fails) => Some("connection refused".into()),
                Some(Outage::Throttles) => Some(Throttled::new("503").into()),
                Some(Outage::AsksToWait(wait)) => {
                    Some(Throttled::new("429").retry_after(wait).into())
                }
                _ if is_stray(traits.stray_refusals) => Some(Throttled::new("503").into()),
                _ if is_stray(traits.stray_refusals + traits.stray_failures) => Some("502".into()),
                _ if is_full || !self.is_within_quota(&mut log, now) => {
                    Some(Throttled::new("429").into())
                }
                _ => None,
            };
            let is_hang = fault.is_none() && 1.0 - luck < traits.hangs;
            log.strays += u32::from(is_stray(traits.stray_refusals + traits.stray_failures));
            log.refused += usize::from(fault.is_some());
            if fault.is_none() {
                log.in_flight += 1;
                log.most_in_flight = log.most_in_flight.max(log.in_flight);
            }
            (fault, is_hang || self.outage() == Some(Outage::Hangs))
        };
        if let Some(fault) = fault {
            sleep(MILLI).await;
            return Err(fault);
        }
        let started = Instant::now();
        let work = traits.per_call + traits.per_message * len as u32;
        let mut call = InFlight {
            model: self,
            messages,
            started,
            done_at: (!hangs).then(|| self.schedule(work)),
        };
        let gives_up_at = traits.gives_up_after.map(|time| started + time);
        match call.done_at.into_iter().chain(gives_up_at).min() {
            Some(time) => sleep_until(time).await,
            None => std::future::pending().await,
        }
        if call.done_at.is_none_or(|done_at| done_at > Instant::now()) {
            return Err(TimedOut::new("504").into());
        }
        call.messages = &[];
        Ok(())
    }

    /// When work that arrives now is done.
    fn schedule(&self, work: Duration) -> Instant {
        let now = Instant::now();
        let mut log = self.log();
        log.free_at.resize(self.traits.workers, now);
        match log.free_at.iter_mut().min() {
            Some(free_at) => {
                *free_at = now.max(*free_at) + work;
                *free_at
            }
            None => now + work,
        }
    }

    fn is_within_quota(&self, log: &mut Seen, now: Duration) -> bool {
        let Some((rate, quota)) = self.traits.quota else {
            return true;
        };
        let is_over = |time: &Duration| match quota {
            Quota::FixedWindow => time.as_secs() < now.as_secs(),
            _ => *time + SECOND <= now,
        };
        while log.recent.front().is_some_and(is_over) {
            log.recent.pop_front();
        }
        let used = (log.used.0 - (now - log.used.1).as_secs_f64() * f64::from(rate)).max(0.0);
        let is_within = match quota {
            Quota::Bucket { burst } => used + 1.0 <= f64::from(burst) + 1e-6,
            _ => log.recent.len() < rate as usize,
        };
        if is_within {
            log.used = (used + 1.0, now);
            log.recent.push_back(now);
        }
        is_within
    }
}
