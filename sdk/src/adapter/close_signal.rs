//! Carries [`Sinker::close_sink`](crate::Sinker::close_sink) through a stack of tower layers.
//!
//! The sinker inside [`layered`](crate::layered()) may borrow, so only the service can hold it, and
//! a service has two methods. A call would show the layers a batch that is none, so `poll_ready`
//! does it.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use tower::Service;

#[derive(Debug, Clone, Default)]
pub(super) struct CloseSignal(Arc<Mutex<Stage>>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Idle,
    Asked,
    Closing,
}

impl CloseSignal {
    pub(super) fn get(&self) -> Stage {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set(&self, stage: Stage) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    }

    /// Has the innermost service close its sinker, and waits for that.
    pub(super) async fn send<R>(&self, outermost: &mut impl Service<R>) {
        let _reset = Reset(self);
        self.set(Stage::Asked);
        poll_fn(|cx| match (outermost.poll_ready(cx).is_ready(), self.get()) {
            (_, Stage::Idle) => Poll::Ready(()),
            (true, Stage::Asked) => {
                tracing::warn!(
                    "a layer does not pass `poll_ready` on, so the sinker inside was not closed: \
                     keep an `Arc` of it, and close it in `on_close`"
                );
                Poll::Ready(())
            }
            _ => Poll::Pending,
        })
        .await;
    }
}

struct Reset<'a>(&'a CloseSignal);

impl Drop for Reset<'_> {
    fn drop(&mut self) {
        self.0.set(Stage::Idle);
    }
}
