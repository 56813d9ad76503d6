use super::context::Context;
use super::sinker::Sinker;
use crate::error::panic;
use crate::{Datum, Outcome, Outcomes};

/// Calls an inner sinker so that, whatever it does, there is one outcome for each datum.
///
/// A panic or a wrong number of outcomes fails these messages, and no others. An empty batch makes
/// no call. This is how [`Router`](crate::Router) and [`FanOut`](crate::FanOut) call their sinks.
///
/// ```
/// use udsink::ResponseType::Failure;
/// use udsink::{Context, Outcomes, connector, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let forgetful = udsink::from_fn(async |_| Ok(Outcomes::default()));
/// let datums = vec![testing::request("a").into()];
/// let outcomes = connector::guarded(&forgetful, &Context::default(), datums).await;
/// assert_eq!(outcomes.types(), [Failure]);
/// # }
/// ```
pub async fn guarded<S>(sinker: &S, context: &Context, datums: Vec<Datum>) -> Outcomes
where
    S: Sinker + Sync + ?Sized,
{
    let len = datums.len();
    if len == 0 {
        return Outcomes::default();
    }
    let call = async { sinker.sink_datums(context.datums(datums)).await };
    match panic::catch(context.scope(call)).await {
        Ok(outcomes) => context.exactly(outcomes, len).into(),
        Err(panic) => vec![Outcome::failure(panic); len].into(),
    }
}
