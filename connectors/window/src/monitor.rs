//! The task that looks at the store every second, so that the gauges move and damage is noticed
//! while no batch comes and the handler hangs.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use udsink_core::connector::gauge;

use super::{error::Error, status::Status, store::Store};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(super) async fn run(store: Arc<Store>) {
    loop {
        let start = Instant::now();
        if let Err(Error::Stopped | Error::Damaged { .. }) = status(&store).await {
            break;
        }
        // Counting a long queue of windows takes time from the batches.
        sleep((20 * start.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
    // Nothing will be delivered any more, so whoever waits for that must hear of it.
    store.progress.notify_waiters();
}

/// Reads the status, and sets the gauges by it.
pub(super) async fn status(store: &Arc<Store>) -> Result<Status, Error> {
    let status = store.run(|tx| tx.status()).await?;
    let age = status.oldest_waiting.unwrap_or_default().as_secs_f64();
    let path = store.path.to_string_lossy();
    for (name, value) in [
        ("udsink_window_disk_bytes", status.disk_bytes as f64),
        ("udsink_windows_waiting", status.waiting as f64),
        ("udsink_windows_set_aside", status.set_aside as f64),
        ("udsink_window_oldest_waiting_seconds", age),
    ] {
        gauge(name, &[("store", &path)], value);
    }
    Ok(status)
}
