//! Fills the channel that [`Sinker::sink`](crate::Sinker::sink) reads.
//!
//! A request takes about ten allocations. If a whole batch's requests are made before the handler
//! frees any, the allocator can reuse nothing, and a message costs about a third more. So they are
//! made a few at a time, whenever the handler has emptied the channel.
//!
//! A task cannot do that, because a handler that blocks its thread could keep the task from running,
//! and would then wait for ever. But the `recv` that empties a channel wakes whoever waits for room
//! in it. So the waker itself refills the channel, before that `recv` returns. That needs tokio
//! 1.53.3, since which a channel that is closed wakes its waiters with no lock held.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::coop;
use tokio_util::sync::ReusableBoxFuture;

use super::datums::Datums;
use crate::SinkRequest;

/// How many requests are made at a time.
const STEP: usize = 4;

/// Runs `handler` with a channel that gives the whole batch, and then closes.
pub(super) async fn with_input<F: Future>(
    batch: Datums,
    handler: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> F::Output {
    let (sender, input) = mpsc::channel(batch.len().max(1));
    let refill = Arc::new_cyclic(|refill| {
        Mutex::new(Refill {
            batch,
            sent: 0,
            emptied: ReusableBoxFuture::new(emptied(None)),
            sender: Some(sender),
            waker: Arc::new(OnEmptied(refill.clone())).into(),
        })
    });
    refill.lock().send(STEP);

    let mut handler = pin!(handler(input));
    poll_fn(|cx| {
        let polled = handler.as_mut().poll(cx);
        // A handler that waits for something else may next want all its input in one `recv_many`.
        if polled.is_pending() && coop::has_budget_remaining() {
            refill.lock().send(usize::MAX);
        }
        polled
    })
    .await
}

struct Refill {
    batch: Datums,
    sent: usize,
    /// `None` once the whole batch is in the channel, or the handler has closed it.
    sender: Option<mpsc::Sender<SinkRequest>>,
    emptied: ReusableBoxFuture<'static, ()>,
    waker: Waker,
}

impl Refill {
    /// Sends `count` more requests, and arranges to be woken when the handler has taken them.
    fn send(&mut self, count: usize) {
        while let Some(sender) = self.sender.take() {
            // Waiting for the channel to be empty holds its free places, so that wait ends first.
            self.emptied.set(emptied(None));
            for datum in self.batch[self.sent..].iter().take(count) {
                // There is a place for every message of the batch.
                let _ = sender.try_send(SinkRequest::copy_of(datum));
                self.sent += 1;
            }
            if self.sent == self.batch.len() || sender.is_closed() {
                return;
            }
            self.emptied.set(emptied(Some(sender.clone())));
            self.sender = Some(sender);
            // It is ready at once only if a reader on another thread has been that quick.
            let mut cx = Context::from_waker(&self.waker);
            if self.emptied.poll(&mut cx).is_pending() {
                return;
            }
        }
    }
}

/// Waits until every place in the channel is free.
async fn emptied(sender: Option<mpsc::Sender<SinkRequest>>) {
    if let Some(sender) = sender {
        // Outside the task's budget, or tokio could put the wake-up off until the handler yields.
        let _ = coop::unconstrained(sender.reserve_many(sender.max_capacity())).await;
    }
}

struct OnEmptied(Weak<Mutex<Refill>>);

impl Wake for OnEmptied {
    fn wake(self: Arc<Self>) {
        if let Some(refill) = self.0.upgrade() {
            refill.lock().send(STEP);
        }
    }
}
