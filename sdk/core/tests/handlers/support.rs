use std::sync::{Arc, Mutex};

use udsink::testing::{Request, request};
use udsink::{BoxError, Datum, Item, Outcome, Sinker, convert};

/// What a destination has been given, in order.
#[derive(Debug)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn extend(&self, entries: impl IntoIterator<Item = T>) {
        self.0.lock().unwrap().extend(entries);
    }

    pub(crate) fn get(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) fn numbers(len: i64) -> impl Iterator<Item = Request> + Clone {
    (0..len).map(|number| request(number.to_string()))
}

/// Message `n` has the value `n`, and the `n`th letter as its key. A dot is no key.
pub(crate) fn keyed(letters: &str) -> Vec<Request> {
    let keys = |letter| (letter != '.').then_some(letter);
    numbers(i64::MAX)
        .zip(letters.chars())
        .map(|(request, letter)| request.keys(keys(letter)))
        .collect()
}

/// A sinker of numbers that logs each call, and answers as `decide` says. It does not retry.
pub(crate) fn logged(
    decide: impl Fn(i64, &Datum) -> Result<Outcome, BoxError> + Clone + Send + Sync + 'static,
) -> (impl Sinker + Send + Sync + 'static, Log<i64>) {
    let log = Log::new();
    let calls = log.clone();
    let sinker = udsink::each(convert::i64, async move |item: Item<i64>| {
        calls.push(item.value);
        decide(item.value, &item.datum)
    });
    (sinker.no_retry(), log)
}

pub(crate) fn accepting() -> (impl Sinker + Send + Sync + 'static, Log<i64>) {
    logged(|_, _| Ok(Outcome::success()))
}

/// A panic that skips the hook, and so prints nothing.
pub(crate) fn explode() -> ! {
    std::panic::resume_unwind(Box::new("boom"))
}
