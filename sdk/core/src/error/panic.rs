//! Turns a panic in user code into a value.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

/// A panic that was caught. Its `Display` text is suitable for a failure outcome.
#[derive(Debug, thiserror::Error)]
#[error("the handler panicked: {text}")]
pub struct Panic {
    pub(crate) text: String,
}

/// Runs a user's future, so that its panic fails some messages and does not stop the server.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let panic = udsink::connector::catch_panic(async { panic!("boom") }).await.unwrap_err();
/// assert_eq!(panic.to_string(), "the handler panicked: boom");
/// # }
/// ```
pub fn catch<F: Future>(future: F) -> impl Future<Output = Result<F::Output, Panic>> {
    let caught = AssertUnwindSafe(future).catch_unwind();
    caught.map(|result| result.map_err(panic))
}

/// Like [`catch_panic`](crate::connector::catch_panic), for a closure.
///
/// ```
/// assert!(udsink::connector::catch_panic_in(|| "seven".parse::<u8>().unwrap()).is_err());
/// ```
#[inline]
pub fn catch_fn<T>(call: impl FnOnce() -> T) -> Result<T, Panic> {
    std::panic::catch_unwind(AssertUnwindSafe(call)).map_err(panic)
}

/// Stands in for a panic's text that [`is_withheld`].
pub(crate) const WITHHELD: &str = "its text may quote a message, so it is only in the debug log; \
                                   set UDSINK_SHOW_PANIC_TEXT=true to show it here";

/// In a cluster, a panic's text would reach the logs and Numaflow's UI. That is safe for a literal,
/// but a formatted text, such as that of `unwrap` on a parser's error, may quote a payload.
pub(crate) fn is_withheld(payload: &(dyn Any + Send)) -> bool {
    let var = |name| std::env::var(name).unwrap_or_default();
    payload.is::<String>()
        && !var("KUBERNETES_SERVICE_HOST").is_empty()
        && !var("NUMAFLOW_POD").is_empty()
        && !var("UDSINK_SHOW_PANIC_TEXT")
            .trim()
            .eq_ignore_ascii_case("true")
}

fn panic(payload: Box<dyn Any + Send>) -> Panic {
    let literal = payload.downcast_ref::<&str>().copied();
    let text = literal.or(payload.downcast_ref::<String>().map(String::as_str));
    let mut text = text.unwrap_or("a value that is not text");
    if is_withheld(&*payload) {
        tracing::debug!(text, "what a panic said");
        text = WITHHELD;
    }
    let text = text.to_owned();
    Panic { text }
}
