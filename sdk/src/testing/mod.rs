//! Tests a sinker in process, with no socket.
//!
//! ```
//! use udsink::ResponseType::{FallBack, Success};
//! use udsink::{convert, testing};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let app = udsink::each(convert::i64, async |_| Ok(()));
//! let outcomes = testing::send(&app, ["7", "seven"]).await;
//! assert_eq!(outcomes.types(), [Success, FallBack]);
//! # }
//! ```
//!
//! [`send`] is one batch, and [`Engine`] adds the engine's retries and routing.

mod delivery;
mod engine;
mod request;

use udsink_proto::Role;

pub use delivery::{Delivery, Fate, OnFailure};
pub use engine::Engine;
pub use request::{Request, request};

use crate::outcome::{OriginalKeys, enforce_role};
use crate::sinker::DynSinker;
use crate::{Context, Datum, Outcome, Outcomes, Sinker};

/// Sends one batch to a primary sink, and returns the outcomes in the order of `requests`.
///
/// # Panics
///
/// If the sinker breaks its contract, by missing, repeating or inventing an id. The server would
/// correct that, but a test should show it.
pub async fn send(
    sinker: &(impl Sinker + Send + Sync + ?Sized),
    requests: impl IntoIterator<Item = impl Into<Request>>,
) -> Outcomes {
    let datums = requests.into_iter().map(|request| request.into().into());
    let context = Context::default();
    let outcomes = exchange(&sinker, Role::Primary, &context, datums.collect()).await;
    if let Some(mistake) = context.first_mistake() {
        panic!("{mistake}");
    }
    outcomes.into()
}

/// What the engine would get from a server in `role`.
async fn exchange(
    sinker: &DynSinker<'_>,
    role: Role,
    context: &Context,
    datums: Vec<Datum>,
) -> Vec<Outcome> {
    if datums.is_empty() {
        return Vec::new();
    }
    let retry_counts: Vec<_> = datums.iter().map(Datum::retry_count).collect();
    let mut keys = OriginalKeys::default();
    keys.note(&datums);
    let outcomes = sinker.sink_datums(context.datums(datums)).await;
    let mut outcomes = context.exactly(outcomes, retry_counts.len());
    keys.keep_in(&mut outcomes);
    for (outcome, retry_count) in outcomes.iter_mut().zip(retry_counts) {
        enforce_role(outcome, role, retry_count);
    }
    outcomes
}
