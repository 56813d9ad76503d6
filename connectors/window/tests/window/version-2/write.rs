//! Wrote the store beside it, as a program on udsink 0.2.0. Its argument is the directory.

use std::time::{Duration, UNIX_EPOCH};

use udsink::testing::{request, send};
use udsink::window::{Closed, FakeClock, Window, Windowed};
use udsink::{BoxError, Poison, convert};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let dir = std::env::args().nth(1).ok_or("name a directory")?;
    let secs = Duration::from_secs;
    let message = |value: &str| request(value).id(value).event_time(UNIX_EPOCH + secs(7));
    let clock = FakeClock::new(UNIX_EPOCH + secs(500));
    let (calls, mut called) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |window: Closed<String>| match window.start().timestamp() {
        500 => Ok(()),
        600 => Err(Poison::new("no such template").into()),
        _ => {
            calls.send(window.id().to_owned())?;
            std::future::pending().await
        }
    };
    let options = Windowed::options()
        .clock(clock.clone())
        .identity(|datum| datum.header("order").map(str::to_owned));
    let sink = (options.open(&dir, Window::time(secs(100)), convert::utf8, handler)).await?;

    for value in ["swept", "aside"] {
        send(&sink, [message(value).header("order", value)]).await;
        clock.advance(secs(100));
        sink.drain().await?;
    }
    send(&sink, ["tried-1", "tried-2"].map(message)).await;
    clock.advance(secs(100));
    println!("{:?}", called.recv().await);
    send(&sink, ["closed-1", "closed-2"].map(message)).await;
    clock.advance(secs(100));
    // This puts all of the above in the main file. The open window is only in the log.
    sink.status().await?;
    udsink::Sinker::close_sink(&sink).await;
    send(&sink, [message("open")]).await;
    std::process::exit(0)
}
