//! The subjects of `run.py` that are not examples.

use std::time::Duration;

use udsink::sinks::{Files, Format};
use udsink::window::{Window, Windowed};
use udsink::{BoxError, FanOut, Server, Sinker, convert};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    // Each round starts on an empty store.
    let fresh = |dir| format!("{dir}/{}", std::process::id());
    let blackhole = || udsink::batch(convert::bytes, async |_| Ok(()));
    let each = || udsink::each(convert::bytes, async |_| Ok(()));
    let sinker: Box<dyn Sinker + Send + Sync> = match arguments[..] {
        ["each"] => Box::new(each().concurrency(32)),
        ["each-adaptive"] => Box::new(each().adaptive_concurrency(32)),
        ["fan-out"] => Box::new(FanOut::new(blackhole()).required(blackhole())),
        ["files", dir] => Box::new(Files::single(fresh(dir), Format::JsonLines)?),
        ["windowed", dir] => {
            let daily = Window::after_first(Duration::from_secs(86_400));
            Box::new(Windowed::open(fresh(dir), daily, convert::bytes, async |_| Ok(())).await?)
        }
        _ => {
            return Err(
                "usage: bench-sinks each | each-adaptive | fan-out | files DIR | windowed DIR"
                    .into(),
            );
        }
    };
    Server::new(sinker).start().await
}
