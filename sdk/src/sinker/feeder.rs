//! Fills the channel that [`Sinker::sink`](crate::Sinker::sink) reads.
//!
//! The feeder has no task of its own, because a handler that blocks its thread could keep that
//! task from running. It runs inside whatever wakes it: the `recv` that empties the channel, on
//! whichever thread that is, or the arrival of more messages.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Wake, Waker};

use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use futures_util::task::AtomicWaker;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::coop;

use super::datums::{Datums, Lost};
use super::ids::Ids;
use super::spare_worker;
use crate::datum::SinkRequest;

/// How many requests are made at a time. With few alive at once, and all on the handler's thread,
/// the allocator serves them from its cache, which halves the cost of a message.
const REFILL: usize = 4;
/// The batch is in memory already, so a bound on the channel would save little.
const CAPACITY: usize = Semaphore::MAX_PERMITS;

type Filling = MaybeDone<BoxFuture<'static, Result<Ids, Lost>>>;

/// Runs `handler` on a batch, and gives its result with the batch's ids.
pub(super) async fn feed<F: Future>(
    datums: Datums,
    handler: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> (F::Output, Result<Ids, Lost>) {
    let (requests, input) = mpsc::channel(CAPACITY);
    let signals = Arc::<Signals>::default();
    signals.has_arrived.store(datums.has_arrived(), SeqCst);
    // Out of the handler's budget, or tokio would put the refill off until the handler yields.
    let filling = coop::unconstrained(fill(datums, requests, signals.clone()));
    let feeder = Owner(Arc::new(Feeder {
        filling: Mutex::new(maybe_done(Box::pin(filling))),
        wakes: AtomicUsize::new(0),
    }));
    feeder.0.wake_by_ref();
    let send_all = || {
        if !signals.is_eager.swap(true, SeqCst) {
            feeder.0.wake_by_ref();
        }
    };

    let mut handler = pin!(handler(input));
    let output = poll_fn(|cx| {
        let polled = match signals.has_arrived.load(SeqCst) {
            true => handler.as_mut().poll(cx),
            false => spare_worker::run(|| handler.as_mut().poll(cx)),
        };
        if polled.is_pending() && coop::has_budget_remaining() {
            signals.handler.register(cx.waker());
            // It waits for something other than its input, and may then want all of it at once.
            if signals.is_unread.load(SeqCst) {
                send_all();
            }
        }
        polled
    })
    .await;

    // A handler that stopped reading still owes responses, so ids are noted to the end.
    send_all();
    let ids = poll_fn(|cx| {
        signals.handler.register(cx.waker());
        let ids = std::pin::Pin::new(&mut *feeder.0.filling()).take_output();
        ids.map_or(Poll::Pending, Poll::Ready)
    });
    (output, ids.await)
}

/// What the feeder and the handler's task tell each other.
#[derive(Default)]
struct Signals {
    /// The end of the batch has come from the engine.
    has_arrived: AtomicBool,
    /// The feeder waits for the handler to empty the channel.
    is_unread: AtomicBool,
    /// The feeder is to wait for the handler no longer.
    is_eager: AtomicBool,
    handler: AtomicWaker,
}

async fn fill(
    mut datums: Datums,
    requests: mpsc::Sender<SinkRequest>,
    signals: Arc<Signals>,
) -> Result<Ids, Lost> {
    let mut ids = Ids::default();
    let end = loop {
        let datum = match datums.next().await {
            Ok(Some(datum)) => datum,
            end => break end,
        };
        ids.push(&datum);
        if let Ok(permit) = requests.try_reserve() {
            permit.send(datum.into());
        }
        if ids.len() % REFILL == 0 && !datums.is_drained() {
            if datums.has_arrived() {
                signals.has_arrived.store(true, SeqCst);
            }
            emptied(&requests, &signals).await;
        }
    };
    signals.has_arrived.store(true, SeqCst);
    signals.handler.wake();
    end.map(|_| ids)
}

/// Waits until the handler has taken every request, which is when every permit is free.
async fn emptied(requests: &mpsc::Sender<SinkRequest>, signals: &Signals) {
    let mut permits = pin!(requests.reserve_many(CAPACITY));
    poll_fn(|cx| {
        let is_over = signals.is_eager.load(SeqCst) || permits.as_mut().poll(cx).is_ready();
        signals.is_unread.store(!is_over, SeqCst);
        if is_over {
            return Poll::Ready(());
        }
        signals.handler.wake();
        Poll::Pending
    })
    .await;
}

/// A future that its waker polls on the spot.
struct Feeder {
    filling: Mutex<Filling>,
    /// Wake-ups not yet served. Whoever raises it from zero serves them all.
    wakes: AtomicUsize,
}

impl Feeder {
    fn filling(&self) -> MutexGuard<'_, Filling> {
        self.filling.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Feeder {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.wakes.fetch_add(1, SeqCst) > 0 {
            return;
        }
        let (waker, mut due) = (Waker::from(self.clone()), 1);
        while due > 0 {
            if let filling @ MaybeDone::Future(_) = &mut *self.filling() {
                let _ = std::pin::Pin::new(filling).poll(&mut task::Context::from_waker(&waker));
            }
            due = self.wakes.fetch_sub(due, SeqCst) - due;
        }
    }
}

/// The channels hold the feeder through its waker, so it must be ended when the call is dropped.
struct Owner(Arc<Feeder>);

impl Drop for Owner {
    fn drop(&mut self) {
        let filling = std::mem::replace(&mut *self.0.filling(), MaybeDone::Gone);
        drop(filling);
    }
}
