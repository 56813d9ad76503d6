//! Fills the channel that [`Sinker::sink`](crate::Sinker::sink) reads.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Datums, Ids, Lost};
use crate::datum::SinkRequest;

/// How many requests are made before the handler has a turn. With few alive at once, and all on one
/// thread, the allocator serves them from its cache, which halves the cost of a message.
const TURN: usize = 4;
/// How long the handler's task may be away before another takes over the feeding.
const PATIENCE: Duration = Duration::from_millis(10);

struct Feeder {
    datums: Datums,
    ids: Ids,
    /// The open channel, and then how the batch ended.
    state: Result<mpsc::Sender<SinkRequest>, Result<(), Lost>>,
    /// The datums wake only one task, so the handler's stays away once another has taken over.
    is_relieved: bool,
}

/// Runs `handler` on a batch, and gives its result with the batch's ids.
pub(super) async fn feed<F: Future>(
    datums: Datums,
    handler: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> (F::Output, Result<Ids, Lost>) {
    // The batch is in memory already, so a bound would save little.
    let (requests, input) = mpsc::channel(tokio::sync::Semaphore::MAX_PERMITS);
    let feeder = Arc::new(Mutex::new(Feeder {
        datums,
        ids: Ids::default(),
        state: Ok(requests),
        is_relieved: false,
    }));
    let mut handler = pin!(handler(input));
    let (mut output, mut relief) = (None, None);
    poll_fn(|cx| {
        loop {
            let turn = match &mut *lock(&feeder) {
                Feeder {
                    is_relieved: true,
                    state: Ok(_),
                    ..
                } => Poll::Pending,
                feeder => feeder.turn(cx),
            };
            if turn != Poll::Ready(true) {
                let start = || AbortOnDropHandle::new(tokio::spawn(relieve(feeder.clone()))).fuse();
                let relief = relief.get_or_insert_with(start);
                if turn.is_pending() && relief.poll_unpin(cx).is_ready() {
                    continue;
                }
            }
            if output.is_none()
                && let Poll::Ready(done) = handler.as_mut().poll(cx)
            {
                output = Some(done);
            }
            if ready!(turn) {
                let finish = |output| Poll::Ready((output, lock(&feeder).finish()));
                return output.take().map_or(Poll::Pending, finish);
            }
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
        }
    })
    .await
}

/// A handler may block its task while it waits for input, and must not wait for ever.
async fn relieve(feeder: Arc<Mutex<Feeder>>) {
    let mut fed = 0;
    loop {
        tokio::time::sleep(PATIENCE).await;
        let now = lock(&feeder).ids.len();
        if std::mem::replace(&mut fed, now) == now {
            break;
        }
    }
    lock(&feeder).is_relieved = true;
    while !poll_fn(|cx| lock(&feeder).turn(cx)).await {}
}

fn lock(feeder: &Mutex<Feeder>) -> MutexGuard<'_, Feeder> {
    feeder.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Feeder {
    /// Sends a few requests, and says whether the batch has ended.
    fn turn(&mut self, cx: &mut task::Context<'_>) -> Poll<bool> {
        for _ in 0..TURN {
            let Ok(requests) = &self.state else { break };
            match ready!(self.datums.poll_next(cx)) {
                Ok(Some(datum)) => {
                    // A handler that stopped reading still owes responses, so ids are noted to the end.
                    self.ids.push(&datum);
                    if let Ok(permit) = requests.try_reserve() {
                        permit.send(datum.into());
                    }
                }
                end => self.state = Err(end.map(drop)),
            }
        }
        Poll::Ready(self.state.is_err())
    }

    fn finish(&mut self) -> Result<Ids, Lost> {
        match self.state {
            Err(Ok(())) => Ok(std::mem::take(&mut self.ids)),
            _ => Err(Lost),
        }
    }
}
