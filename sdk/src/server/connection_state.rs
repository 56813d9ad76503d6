//! Whether the engine is still at the other end of a stream.

use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::watch;

use super::shared::Shared;
use crate::Context;

/// From a stream's end until this is dropped, new streams wait: a handler must not race the
/// redelivery of its own batch.
pub(super) struct ConnectionState {
    context: Context,
    orphans: watch::Sender<()>,
    awaited: OnceLock<watch::Receiver<()>>,
}

/// Ends the stream when the transport drops it, even while a handler blocks the stream's task.
pub(super) struct DropGuard(Weak<ConnectionState>);

impl ConnectionState {
    pub(super) fn new(shared: &Shared) -> (Arc<Self>, DropGuard) {
        let connection = Arc::new(Self {
            context: Context::under(&shared.stopping),
            orphans: shared.orphans.clone(),
            awaited: OnceLock::new(),
        });
        let guard = DropGuard(Arc::downgrade(&connection));
        (connection, guard)
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    pub(super) fn end(&self) {
        self.awaited.get_or_init(|| self.orphans.subscribe());
        self.context.lose();
    }
}

impl Drop for DropGuard {
    fn drop(&mut self) {
        if let Some(connection) = self.0.upgrade() {
            connection.end();
        }
    }
}
