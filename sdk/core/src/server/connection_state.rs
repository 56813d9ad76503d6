//! Notices that the engine has left a stream, even while a handler blocks the stream's task.

use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::watch;

use super::shared::Shared;
use crate::Context;

/// Held by the stream's task. From the moment that the engine goes away until this is dropped, new
/// streams wait, so that a handler does not race the redelivery of its own batch.
pub(super) struct ConnectionState {
    context: Context,
    abandoned: watch::Sender<()>,
    awaited: OnceLock<watch::Receiver<()>>,
}

/// Held by the response's body, which the transport drops when the engine goes away.
pub(super) struct DropGuard(Weak<ConnectionState>);

impl ConnectionState {
    pub(super) fn new(shared: &Shared) -> (Arc<Self>, DropGuard) {
        let connection = Arc::new(Self {
            context: Context::under(&shared.stopping),
            abandoned: shared.abandoned.clone(),
            awaited: OnceLock::new(),
        });
        let guard = DropGuard(Arc::downgrade(&connection));
        (connection, guard)
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }
}

/// Work that a handler has spawned may still hold the context.
impl Drop for ConnectionState {
    fn drop(&mut self) {
        self.context.lose();
    }
}

impl Drop for DropGuard {
    fn drop(&mut self) {
        if let Some(connection) = self.0.upgrade() {
            let _ = connection.awaited.set(connection.abandoned.subscribe());
            connection.context.lose();
        }
    }
}
