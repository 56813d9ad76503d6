//! Takes a batch to the driver: converts its messages, and groups them by partition.

use std::fmt::{Display, Write};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::{Instant, timeout, timeout_at};
use tower::Service;

use super::input::Item;
use super::plan::{HASHER, Plan, hash_keys};
use crate::convert::Boxed;
use crate::delivery::{Calls, Driver, Options, Order};
use crate::error::{describe, panic};
use crate::sinker::held_back;
use crate::telemetry::warn_throttled;
use crate::{
    BoxError, Context, Datum, ErrorClass, OnPoison, Outcome, Outcomes, Poison, Skip, Throttled,
};

/// About as long as the budget for diverting takes to allow one more message.
const BUDGET_WAIT: Duration = Duration::from_secs(1);

/// Writes into a buffer, so that a name which has come before needs no allocation.
type WriteName<T> = Box<dyn Fn(&Item<T>, &mut String) + Send + Sync>;
type HashKey<T> = Box<dyn Fn(&Item<T>) -> Option<u64>>;
/// Gives the function for one batch.
type OrderRule<T> = Box<dyn Fn() -> HashKey<T> + Send + Sync>;

/// The user's functions that read a message.
pub(super) struct Intake<T> {
    convert: Boxed<T>,
    partition: Option<WriteName<T>>,
    order: Option<OrderRule<T>>,
}

/// The messages that did not convert, by their index in the batch.
#[derive(Default)]
struct Unconverted {
    /// Those that never will.
    poison: Vec<(usize, BoxError)>,
    /// Those that may on another try.
    failed: Vec<(usize, BoxError)>,
    /// Those that failed, and those that wait for them, in order.
    left: Vec<usize>,
    /// The keys that are held back. With `order_by`, an unconverted message may have any key.
    held_keys: HashSet<u64>,
    holds_all: bool,
}

impl<T> Intake<T> {
    pub(super) fn new(convert: Boxed<T>) -> Self {
        Self {
            convert,
            partition: None,
            order: None,
        }
    }

    pub(super) fn partition_by<P: Display>(
        &mut self,
        partition: impl Fn(&Item<T>) -> P + Send + Sync + 'static,
    ) {
        self.partition = Some(Box::new(move |item, name| {
            name.clear();
            write!(name, "{}", partition(item)).expect("the partition's name can be displayed");
        }));
    }

    pub(super) fn order_by<F, K>(&mut self, rule: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Fn(&Item<T>) -> Option<K> + 'static,
        K: Hash,
    {
        self.order = Some(Box::new(move || {
            let key = rule();
            Box::new(move |item| Some(HASHER.hash_one(key(item)?)))
        }));
    }

    /// Converts a message that has converted before, so an error here is not the message's fault.
    pub(super) fn convert_again(
        &self,
        datum: &Datum,
        context: &Context,
    ) -> Result<Item<T>, BoxError> {
        match panic::catch_fn(|| (self.convert)(datum))? {
            Ok(value) => Ok(Item::within(context.clone(), value, datum.clone())),
            Err(error) if ErrorClass::of(&*error).will_pass() => Err(describe(&*error).into()),
            Err(_) => Err("the converter refused a message that it had accepted before".into()),
        }
    }

    /// Delivers a batch. `calls` gets the items that converted, and their indices in the batch.
    pub(super) async fn run<S, R, C>(
        &self,
        datums: &[Datum],
        context: &Context,
        driver: &Driver<S>,
        calls: impl Fn(Vec<Item<T>>, &[usize]) -> C,
    ) -> Outcomes
    where
        S: Service<R, Error: Into<BoxError>>,
        C: Calls<S::Response, Request = R>,
    {
        let options = &driver.options;
        let mut outcomes = Vec::new();
        let mut rest = Unconverted {
            left: (0..datums.len()).collect(),
            ..Unconverted::default()
        };
        let mut has_stored = false;
        let mut is_handed_back = false;
        // How many rounds in a row have converted nothing, and since when.
        let mut stuck: Option<(u32, Instant)> = None;
        loop {
            let (items, plan) = self.prepare(datums, context, options, &mut rest);
            if !items.is_empty() {
                let delivered = driver
                    .deliver(&plan, &calls(items, &plan.indices), context)
                    .await;
                if plan.indices.len() == datums.len() && plan.partitions.len() == 1 {
                    return plan
                        .outcomes(delivered)
                        .map(|(_, outcome)| outcome)
                        .collect();
                }
                stuck = None;
                has_stored |= delivered.has_stored;
                outcomes.resize(datums.len(), None);
                for (index, outcome) in plan.outcomes(delivered) {
                    is_handed_back |= outcome.is_failure();
                    outcomes[index] = Some(outcome);
                }
            }
            let Some((index, error)) = rest.failed.first() else {
                break;
            };
            warn_throttled!(
                error = describe(&**error),
                "a message cannot be converted yet"
            );
            if is_handed_back || !options.retries {
                break;
            }
            let (rounds, since) = stuck.get_or_insert((0, Instant::now()));
            *rounds += 1;
            let asked = Throttled::retry_after_in(&**error).unwrap_or_default();
            let backoff = options.retry.delay(*rounds, datums[*index].id());
            let backoff = backoff.max(asked.min(options.retry.max_retry_after));
            let deadline = *since + options.retry.hold_limit;
            let wake_at = deadline.min(Instant::now() + backoff);
            if timeout_at(wake_at, context.stopping()).await.is_ok() || wake_at == deadline {
                break;
            }
        }

        outcomes.resize(datums.len(), None);
        for (index, error) in rest.failed {
            outcomes[index] = Some(Outcome::failure(describe(&*error)));
        }
        let mut is_over_budget = false;
        for (index, error) in rest.poison {
            let mut budget = driver.budget();
            // The engine's retry may still store a message, so this is no cause for alarm.
            if !has_stored && is_handed_back && !budget.has_room() && !Skip::is_in(&*error) {
                continue;
            }
            let budget = (!has_stored).then_some(&mut *budget);
            let outcome = options.on_poison.apply(&datums[index], &*error, budget);
            is_over_budget |= outcome.is_failure() && options.on_poison != OnPoison::Retry;
            outcomes[index] = Some(outcome);
        }
        if is_over_budget && options.retries && !is_handed_back {
            // Otherwise the engine would use up its retries before the budget allows another.
            let _ = timeout(
                BUDGET_WAIT.min(options.retry.hold_limit),
                context.stopping(),
            )
            .await;
        }
        let held_back = held_back();
        let or_held_back = |outcome: Option<_>| outcome.unwrap_or_else(|| held_back.clone());
        outcomes.into_iter().map(or_held_back).collect()
    }

    /// Converts the messages that are left, and gives the items in the plan's order.
    fn prepare<'a>(
        &self,
        datums: &'a [Datum],
        context: &Context,
        options: &Options,
        rest: &mut Unconverted,
    ) -> (Vec<Item<T>>, Plan<'a>) {
        let mut plan = Plan::new(datums);
        if self.order.is_some() {
            plan.order_keys.resize(datums.len(), None);
        }
        let mut indices = rest.start_round();
        let mut items = Vec::with_capacity(indices.len());
        let mut groups = Groups::default();
        // It is made for the first message, where a panic is caught.
        let mut order_key = None;
        indices.retain(|&index| {
            let datum = &datums[index];
            if rest.holds_back(datum) {
                rest.left.push(index);
                return false;
            }
            let converted = panic::catch_fn(|| {
                let item = Item::within(context.clone(), (self.convert)(datum)?, datum.clone());
                if let Some(rule) = &self.order {
                    plan.order_keys[index] = order_key.get_or_insert_with(rule)(&item);
                }
                if let Some(write_name) = &self.partition {
                    write_name(&item, &mut groups.name);
                    groups.add(items.len());
                }
                items.push(item);
                Ok::<(), BoxError>(())
            });
            let is_left = match converted {
                Ok(Ok(())) => return true,
                Ok(Err(error)) if ErrorClass::of(&*error).will_pass() => rest.fail(index, error),
                Ok(Err(error)) => rest.refuse(index, error, options),
                Err(panic) if options.retry.poison_after.is_some() => {
                    let poison = Poison::new(panic).kind("converter_panicked");
                    rest.refuse(index, poison.into(), options)
                }
                Err(panic) => rest.fail(index, panic.into()),
            };
            if is_left && options.order != Order::None {
                rest.held_keys.extend(hash_keys(datum));
                rest.holds_all = self.order.is_some();
            }
            false
        });
        if groups.all.len() <= 1 {
            plan.add_partition(groups.all.pop().map(|(name, _)| name), indices);
            return (items, plan);
        }
        let mut unsorted: Vec<_> = items.into_iter().map(Some).collect();
        let mut items = Vec::with_capacity(unsorted.len());
        for (name, positions) in groups.all {
            items.extend(positions.iter().filter_map(|&at| unsorted[at].take()));
            plan.add_partition(
                Some(name),
                positions.into_iter().map(|at| indices[at]).collect(),
            );
        }
        (items, plan)
    }
}

impl Unconverted {
    /// The messages to convert now.
    fn start_round(&mut self) -> Vec<usize> {
        // Poison that holds back its key, under `OnPoison::Retry`, is left too.
        let left = std::mem::take(&mut self.left);
        self.poison
            .retain(|(index, _)| left.binary_search(index).is_err());
        self.failed.clear();
        self.held_keys.clear();
        self.holds_all = false;
        left
    }

    fn holds_back(&self, datum: &Datum) -> bool {
        let is_held = |key| self.held_keys.contains(&key);
        self.holds_all || (!self.held_keys.is_empty() && hash_keys(datum).is_some_and(is_held))
    }

    /// This and `refuse` say whether the message may still be written one day.
    fn fail(&mut self, index: usize, error: BoxError) -> bool {
        self.failed.push((index, error));
        self.left.push(index);
        true
    }

    fn refuse(&mut self, index: usize, error: BoxError, options: &Options) -> bool {
        let is_left = options.on_poison == OnPoison::Retry && !Skip::is_in(&*error);
        self.poison.push((index, error));
        self.left.extend(is_left.then_some(index));
        is_left
    }
}

/// The partitions of a batch, in the order in which they came, with their items' positions.
#[derive(Default)]
struct Groups {
    all: Vec<(String, Vec<usize>)>,
    numbers: HashMap<String, usize>,
    /// The partition of the item that is being added.
    name: String,
}

impl Groups {
    fn add(&mut self, position: usize) {
        let number = self.numbers.get(&self.name).copied().unwrap_or_else(|| {
            self.numbers.insert(self.name.clone(), self.all.len());
            self.all.push((self.name.clone(), Vec::new()));
            self.all.len() - 1
        });
        self.all[number].1.push(position);
    }
}
