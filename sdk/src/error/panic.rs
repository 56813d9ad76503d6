//! Turns a panic in user code into a value.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

#[derive(Debug, thiserror::Error)]
#[error("the handler panicked: {text}")]
pub(crate) struct Panic {
    pub(crate) text: String,
}

pub(crate) fn catch<F: Future>(future: F) -> impl Future<Output = Result<F::Output, Panic>> {
    let caught = AssertUnwindSafe(future).catch_unwind();
    caught.map(|result| result.map_err(panic))
}

pub(crate) fn catch_fn<T>(call: impl FnOnce() -> T) -> Result<T, Panic> {
    std::panic::catch_unwind(AssertUnwindSafe(call)).map_err(panic)
}

fn panic(payload: Box<dyn Any + Send>) -> Panic {
    let literal = payload.downcast_ref::<&str>().copied();
    let text = literal.or(payload.downcast_ref::<String>().map(String::as_str));
    Panic {
        text: text.unwrap_or("a value that is not text").to_owned(),
    }
}
