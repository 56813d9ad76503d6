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
    let start = Instant::now();
    let path = match open(dir).await {
        Err(Error::InUse { path }) if start.elapsed() < limit => path,
        opened => return opened,
    };
    let keep_trying = async {
        tracing::info!(?path, ?limit, "waiting for another sink to free the store");
        loop {
            sleep(POLL).await;
            match open(dir).await {
                Err(Error::InUse { .. }) if start.elapsed() < limit => {}
                opened => return opened,
            }
        }
    };
    tokio::select! {
        biased;
        () = signal_to_process_1() => {
            tracing::info!("a signal ended the wait for the store");
            // An error would make `main` exit with 1, although this is a stop and nothing is lost.
            std::process::exit(0)
        }
        opened = keep_trying => opened,
    }
}

async fn open(dir: &Path) -> Result<Database, Error> {
    let dir = dir.to_owned();
    joined(spawn_blocking(move || Database::open(&dir)).await)?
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
