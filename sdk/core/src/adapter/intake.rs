//! Prepares a batch for the driver: converts its messages, and groups them by partition.

use std::fmt::{Display, Write};
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::input::Item;
use crate::convert::Boxed;
use crate::delivery::{Driver, KeyOrder, Partition};
use crate::error::panic;
use crate::{BoxError, Context, Datum, Outcome, Outcomes};

/// Writes into a buffer, so that a name which has come before needs no allocation.
type WriteName<T> = Box<dyn Fn(&Item<T>, &mut String) + Send + Sync>;
type HashKey<T> = Box<dyn Fn(&Item<T>) -> Option<u64> + Send + Sync>;

/// The user's functions that read a message.
pub(super) struct Intake<T> {
    convert: Boxed<T>,
    partition: Option<WriteName<T>>,
    order: Option<HashKey<T>>,
    hasher: RandomState,
}

/// How a batch's converted messages are to be sent, and what became of the others.
pub(super) struct Plan {
    pub(super) partitions: Vec<Partition>,
    /// With `order_by`, each item's key.
    order_keys: Vec<Option<u64>>,
    hasher: RandomState,
    /// Each item's index in the batch, and the outcomes of the messages that are no items. The
    /// usual batch, whose items are its messages, needs neither.
    indices: Vec<usize>,
    outcomes: Option<KeyOrder>,
    len: usize,
    is_over_budget: bool,
}

/// The partitions of a batch, in the order in which they came, with their items' positions.
#[derive(Default)]
struct Groups {
    all: Vec<(String, Vec<usize>)>,
    numbers: HashMap<String, usize>,
}

impl Groups {
    fn add(&mut self, name: &str, position: usize) {
        let number = self.numbers.get(name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.all.len());
            self.all.push((name.to_owned(), Vec::new()));
            self.all.len() - 1
        });
        self.all[number].1.push(position);
    }
}

impl<T> Intake<T> {
    pub(super) fn new(convert: Boxed<T>) -> Self {
        Self {
            convert,
            partition: None,
            order: None,
            hasher: RandomState::default(),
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

    /// Two keys with one hash are only kept in order without need.
    pub(super) fn order_by<K: Hash>(
        &mut self,
        key: impl Fn(&Item<T>) -> Option<K> + Send + Sync + 'static,
    ) {
        let hasher = self.hasher.clone();
        self.order = Some(Box::new(move |item| Some(hasher.hash_one(key(item)?))));
    }

    /// Converts a message that has converted before, so an error here is not the message's fault.
    pub(super) fn convert_again(
        &self,
        datum: &Datum,
        context: &Context,
    ) -> Result<Item<T>, BoxError> {
        let value = panic::catch_fn(|| (self.convert)(datum))?
            .map_err(|_| "the converter refused a message that it had accepted before")?;
        Ok(Item::within(context.clone(), value, datum.clone()))
    }

    pub(super) fn prepare<S>(
        &self,
        datums: &[Datum],
        context: &Context,
        driver: &Driver<S>,
    ) -> (Vec<Item<T>>, Plan) {
        let len = datums.len();
        let mut plan = Plan {
            partitions: Vec::new(),
            order_keys: Vec::new(),
            hasher: self.hasher.clone(),
            indices: Vec::new(),
            outcomes: None,
            len,
            is_over_budget: false,
        };
        let mut items = Vec::with_capacity(len);
        let (mut groups, mut name) = (Groups::default(), String::new());
        let has_readers = self.partition.is_some() || self.order.is_some();
        for (index, datum) in datums.iter().enumerate() {
            if (plan.outcomes.as_ref()).is_some_and(|order| order.holds_back(index, datum)) {
                continue;
            }
            let converted = panic::catch_fn(|| {
                let item = Item::within(context.clone(), (self.convert)(datum)?, datum.clone());
                if has_readers {
                    // Nothing is noted until both functions have returned, since either may panic.
                    let key = self.order.as_ref().map(|key| key(&item));
                    if let Some(write_name) = &self.partition {
                        write_name(&item, &mut name);
                        groups.add(&name, items.len());
                    }
                    plan.order_keys.extend(key);
                }
                items.push(item);
                Ok::<(), BoxError>(())
            });
            let outcome = match converted {
                Ok(Ok(())) => {
                    plan.indices
                        .extend(plan.outcomes.is_some().then_some(index));
                    continue;
                }
                Ok(Err(error)) => driver.refuse(datum, &*error).unwrap_or_else(|failure| {
                    plan.is_over_budget = true;
                    failure
                }),
                Err(panic) => Outcome::failure(panic),
            };
            (plan.outcomes_from(index, driver)).settle(index, datum, outcome);
        }
        if groups.all.len() > 1 {
            plan.outcomes_from(len, driver);
            items = plan.group(items, groups);
        } else if !items.is_empty() {
            let (name, range) = (groups.all.pop().map(|only| only.0), 0..items.len());
            plan.partitions.push(Partition { name, range });
        }
        (items, plan)
    }
}

impl Plan {
    /// Starts to keep indices and outcomes, if that has not been done. Every message before `index`
    /// is then an item.
    fn outcomes_from<S>(&mut self, index: usize, driver: &Driver<S>) -> &mut KeyOrder {
        self.outcomes.get_or_insert_with(|| {
            self.indices.extend(0..index);
            KeyOrder::new(self.len).ordered(driver.options().is_ordered)
        })
    }

    /// Puts each partition's items together, in the order in which they came.
    fn group<T>(&mut self, items: Vec<T>, groups: Groups) -> Vec<T> {
        let mut order = Vec::with_capacity(items.len());
        for (name, members) in groups.all {
            let (name, range) = (Some(name), order.len()..order.len() + members.len());
            self.partitions.push(Partition { name, range });
            order.extend(members);
        }
        self.indices = order.iter().map(|&at| self.indices[at]).collect();
        if !self.order_keys.is_empty() {
            self.order_keys = order.iter().map(|&at| self.order_keys[at]).collect();
        }
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        order.iter().filter_map(|&at| items[at].take()).collect()
    }

    pub(super) fn order_key(&self, index: usize, datum: &Datum) -> Option<u64> {
        if let Some(&key) = self.order_keys.get(index) {
            return key;
        }
        let mut hasher = self.hasher.build_hasher();
        let count = datum.keys().map(|key| key.hash(&mut hasher)).count();
        (count > 0).then(|| hasher.finish())
    }

    /// The whole batch's outcomes, from those of the items.
    pub(super) async fn finish<S>(
        self,
        of_items: Vec<Outcome>,
        driver: &Driver<S>,
        context: &Context,
    ) -> Outcomes {
        let Some(mut outcomes) = self.outcomes else {
            return of_items.into();
        };
        if self.is_over_budget && of_items.is_empty() {
            driver.wait_for_budget(context).await;
        }
        for (index, outcome) in self.indices.into_iter().zip(of_items) {
            outcomes.set(index, outcome);
        }
        outcomes.finish()
    }
}
