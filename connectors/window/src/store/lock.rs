//! Waiting for another sink to free the store.

use std::{future::pending, path::Path, time::Duration};

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::{blocking::joined, database::Database};
use crate::error::Error;

/// How often a directory that is in use is tried.
const POLL: Duration = Duration::from_millis(50);

pub(super) async fn open_when_free(dir: &Path, limit: Duration) -> Result<Database, Error> {
    tokio::select! {
        biased;
        () = signal_to_process_1() => {
            tracing::info!("a signal ended the wait for the store");
            Err(Error::Stopped)
        }
        opened = keep_trying(dir, limit) => opened,
    }
}

async fn keep_trying(dir: &Path, limit: Duration) -> Result<Database, Error> {
    let (start, mut is_first) = (Instant::now(), true);
    loop {
        let dir = dir.to_owned();
        match joined(spawn_blocking(move || Database::open(&dir)).await)? {
            Err(Error::InUse { path }) if start.elapsed() < limit => {
                if std::mem::take(&mut is_first) {
                    tracing::info!(?path, ?limit, "waiting for another sink to free the store");
                }
                sleep(POLL).await;
            }
            opened => return opened,
        }
    }
}

/// Waits for SIGTERM or SIGINT, but only in process 1, which ignores them unless it has a handler.
///
/// They end any other process by themselves. A handler would take that away for good, as tokio
/// never removes one.
async fn signal_to_process_1() {
    if std::process::id() == 1
        && let Ok(mut terminate) = signal(SignalKind::terminate())
        && let Ok(mut interrupt) = signal(SignalKind::interrupt())
    {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    } else {
        pending().await
    }
}
