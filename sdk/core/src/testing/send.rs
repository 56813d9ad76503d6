use std::sync::Arc;

use udsink_proto::Role;

use super::request::Request;
use crate::outcome::enforce_role;
use crate::sinker::{DynSinker, call};
use crate::{Context, Datum, Outcome, Outcomes, Sinker};

/// Sends one batch to a primary sink, and returns the outcomes in the order of `requests`.
///
/// Nothing is retried or forwarded: an [`Engine`](crate::testing::Engine) does that. To simulate a
/// retry, send a clone of the request. [`testing`](crate::testing) has an example.
///
/// # Panics
///
/// If the sinker breaks its contract, by missing, repeating or inventing an id. A server would
/// correct the mistake, but `send` panics so that the test fails.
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
pub(super) async fn exchange(
    sinker: &DynSinker<'_>,
    role: Role,
    context: &Context,
    datums: Vec<Datum>,
) -> Vec<Outcome> {
    let mut outcomes = call(sinker, context, &Arc::new(datums)).await;
    for outcome in &mut outcomes {
        enforce_role(outcome, role);
    }
    outcomes
}
