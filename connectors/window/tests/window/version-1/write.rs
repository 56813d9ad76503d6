//! Wrote the store beside it, as a program on udsink at a8bd66d. Its argument is the directory.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::Notify;
use udsink::testing::{request, send};
use udsink::window::{Closed, FakeClock, Window, Windowed};
use udsink::{BoxError, Poison, convert};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let dir = std::env::args().nth(1).ok_or("name a directory")?;
    let secs = Duration::from_secs;
    let message = |value: &str| request(value).id(value).event_time(UNIX_EPOCH + secs(7));
    let clock = FakeClock::new(UNIX_EPOCH + secs(500));
    let called = Arc::new(Notify::new());
    let calls = called.clone();
    let handler = async move |window: Closed<String>| {
        calls.notify_waiters();
        match (window.start().timestamp(), window.attempt()) {
            (600, _) => Err(Poison::new("no such template").into()),
            (700, 1) => std::future::pending().await,
            _ => Ok(()),
        }
    };
    let open = || {
        let (options, window) = (Windowed::options(), Window::time(secs(100)));
        (options.clock(clock.clone())).open(&dir, window, convert::utf8, handler.clone())
    };

    let sink = open().await?;
    for value in ["swept", "aside"] {
        send(&sink, [message(value)]).await;
        clock.advance(secs(100));
        sink.drain().await?;
    }
    // One more than that release deletes at once, so that the window is left `delivered`.
    send(&sink, (0..5001).map(|n| message(&n.to_string()))).await;
    let call = called.notified();
    clock.advance(secs(100));
    call.await;
    send(&sink, ["closed-1", "closed-2"].map(message)).await;
    clock.advance(secs(100));
    sink.stop().await;

    let call = called.notified();
    let sink = open().await?;
    call.await;
    // This runs between the commit of that delivery and the next step, and stays in the log.
    tokio::join!(send(&sink, [message("open")]), sink.stop());
    Ok(())
}
