use std::{fmt, pin::pin, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use udsink_proto::Role;

use super::delivery::{Delivery, Fate, OnFailure};
use super::request::Request;
use super::send::exchange;
use crate::datum::Draft;
use crate::outcome::Kind;
use crate::sinker::DynSinker;
use crate::{Context, Datum, Message, Sinker};

/// The engine's batching, retrying and routing, in process.
///
/// ```
/// use udsink::testing::{Engine, Fate};
/// use udsink::{Item, convert};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let flaky = udsink::each(convert::i64, async |item: Item<i64>| match item.datum.retry_count() {
///     Some(0) => Err("not yet".into()),
///     _ => Ok(()),
/// });
/// let deliveries = Engine::new(flaky).run(["7", "seven"]).await;
/// assert_eq!((deliveries[0].fate, deliveries[0].attempts), (Fate::Success, 2));
/// assert_eq!(deliveries[1].fate, Fate::Fallback);
/// # }
/// ```
///
/// A cluster stops when a message is sent to a fallback or on-success sink that it does not have.
/// This engine only notes the message in its [`Delivery`].
#[must_use]
pub struct Engine<'a> {
    primary: Box<DynSinker<'a>>,
    fallback: Option<Box<DynSinker<'a>>>,
    on_success: Option<Box<DynSinker<'a>>>,
    batch_size: usize,
    retries: u32,
    backoff: Duration,
    on_failure: OnFailure,
}

impl<'a> Engine<'a> {
    /// An engine that feeds `primary`.
    pub fn new(primary: impl Sinker + Send + Sync + 'a) -> Self {
        Self {
            primary: Box::new(primary),
            fallback: None,
            on_success: None,
            batch_size: 500,
            retries: 3,
            backoff: Duration::ZERO,
            on_failure: OnFailure::default(),
        }
    }

    /// Sets the fallback sink.
    pub fn fallback(mut self, sinker: impl Sinker + Send + Sync + 'a) -> Self {
        self.fallback = Some(Box::new(sinker));
        self
    }

    /// Sets the on-success sink.
    pub fn on_success(mut self, sinker: impl Sinker + Send + Sync + 'a) -> Self {
        self.on_success = Some(Box::new(sinker));
        self
    }

    /// Sets the most messages in a batch: 500 by default, and at least 1.
    pub fn batch_size(mut self, messages: usize) -> Self {
        self.batch_size = messages.max(1);
        self
    }

    /// Sets how often each sink gets a failed message again: 3 by default.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Sets the wait before each retry: none by default.
    pub fn backoff(mut self, interval: Duration) -> Self {
        self.backoff = interval;
        self
    }

    /// Sets what happens when the retries run out.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.on_failure = on_failure;
        self
    }

    /// Delivers `requests` in batches, and tells each one's story, in order. It stops after a
    /// batch in which one has [`Fate::Failed`].
    pub async fn run(
        &self,
        requests: impl IntoIterator<Item = impl Into<Request>>,
    ) -> Vec<Delivery> {
        self.run_stream(stream::iter(requests)).await
    }

    /// Like [`run`](Self::run). A batch is whatever the stream has ready.
    pub async fn run_stream(
        &self,
        requests: impl Stream<Item = impl Into<Request>>,
    ) -> Vec<Delivery> {
        let datums = requests.map(|request| Datum::from(request.into().retry_count(0)));
        let mut batches = pin!(datums.ready_chunks(self.batch_size));
        let mut deliveries = Vec::new();
        while let Some(batch) = batches.next().await {
            let batch = self.deliver(batch).await;
            let has_failed = batch.iter().any(|delivery| delivery.fate == Fate::Failed);
            deliveries.extend(batch);
            if has_failed {
                break;
            }
        }
        deliveries
    }

    async fn deliver(&self, batch: Vec<Datum>) -> Vec<Delivery> {
        let start = |datum| Delivery {
            datum,
            fate: Fate::Success,
            attempts: 0,
            error: None,
            forwarded: None,
        };
        let mut deliveries: Vec<Delivery> = batch.into_iter().map(start).collect();
        let all = deliveries
            .iter_mut()
            .map(|delivery| (delivery.datum.clone(), delivery));
        self.retry(&*self.primary, Role::Primary, all.collect())
            .await;

        for (sinker, role, fate) in [
            (&self.fallback, Role::Fallback, Fate::Fallback),
            (&self.on_success, Role::OnSuccess, Fate::OnSuccess),
        ] {
            let Some(sinker) = sinker else { continue };
            let routed = deliveries
                .iter_mut()
                .filter(|delivery| delivery.fate == fate);
            let routed =
                routed.filter_map(|delivery| Some((delivery.forwarded.clone()?, delivery)));
            self.retry(&**sinker, role, routed.collect()).await;
        }
        deliveries
    }

    /// Sends to one sink, and then only the failed messages again, in order.
    async fn retry(
        &self,
        sinker: &DynSinker<'a>,
        role: Role,
        mut due: Vec<(Datum, &mut Delivery)>,
    ) {
        let context = Context::default();
        for retry_count in 0..=self.retries {
            if due.is_empty() {
                return;
            }
            if retry_count > 0 && !self.backoff.is_zero() {
                tokio::time::sleep(self.backoff).await;
            }
            let datums = due.iter().map(|(datum, _)| match retry_count {
                0 => datum.clone(),
                _ => Request::from(datum.clone()).retry_count(retry_count).into(),
            });
            let datums = datums.collect();
            let mut outcomes = exchange(sinker, role, &context, datums).await.into_iter();
            due.retain_mut(|(datum, delivery)| {
                delivery.attempts += u32::from(role == Role::Primary);
                let (fate, forwarded) = match outcomes.next().unwrap_or_default().0 {
                    Kind::Success => return false,
                    Kind::Failure(text) => {
                        delivery.error = Some(text.to_string());
                        return true;
                    }
                    Kind::Nack(_) => (Fate::Nack, delivery.forwarded.take()),
                    Kind::Fallback(_) => (Fate::Fallback, Some(datum.clone())),
                    Kind::OnSuccess(new) => {
                        (Fate::OnSuccess, Some(replace(datum, new.map(|new| *new))))
                    }
                    Kind::Serve(reply) => {
                        let keys = datum.keys().map(str::to_owned).collect();
                        let reply = reply.map(|reply| Message::new(reply.into()).with_keys(keys));
                        (Fate::Serve, Some(replace(datum, reply)))
                    }
                };
                (delivery.fate, delivery.forwarded) = (fate, forwarded);
                false
            });
        }
        for (datum, delivery) in due {
            delivery.fate = match self.on_failure {
                OnFailure::Fallback if role == Role::Primary => {
                    delivery.forwarded = Some(datum);
                    Fate::Fallback
                }
                OnFailure::Drop => Fate::Dropped,
                _ => Fate::Failed,
            };
        }
    }
}

/// A new message replaces the value and the keys, and the user metadata only if it has any.
fn replace(original: &Datum, new: Option<Message>) -> Datum {
    let Some(new) = new else {
        return original.clone();
    };
    let mut draft = Draft::of(original);
    draft.set_value(new.value);
    draft.set_keys(new.keys.unwrap_or_default());
    if let Some(groups) = new.user_metadata {
        draft.clear_user_metadata();
        for (name, group) in groups {
            *draft.user_group(name) = group.key_value;
        }
    }
    draft.finish()
}

impl fmt::Debug for Engine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("batch_size", &self.batch_size)
            .field("retries", &self.retries)
            .field("backoff", &self.backoff)
            .field("on_failure", &self.on_failure)
            .finish_non_exhaustive()
    }
}
