//! The sinks that the crash test kills, with user code that misbehaves on request.

mod hasty;
mod mischief;
mod windows;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use udsink::sinks::{Files, Format};
use udsink::window::{Window, Windowed};
use udsink::{BoxError, FanOut, OnPoison, Server, Sinker};
use udsink_crash_test::{Sink, names};

#[derive(Parser)]
struct Arguments {
    sink: Sink,
    /// Holds the destination and the state.
    dir: PathBuf,
    /// Closes windows by this count alone.
    #[arg(long)]
    count: Option<u64>,
    /// Delivers what is stored and exits, instead of serving.
    #[arg(long)]
    flush: bool,
}

fn files(dir: &Path) -> Result<Files, BoxError> {
    let files = Files::by_key(dir.join(names::FILES), Format::JsonLines)?.rotate_at(1 << 20);
    let encoder = mischief::converter(names::FILES);
    Ok(files.encoder(encoder).on_poison(OnPoison::Retry))
}

async fn windowed(arguments: &Arguments) -> Result<Windowed, BoxError> {
    let short = Window::after_first(Duration::from_millis(50)).or_count(2000);
    let window = arguments.count.map_or(short, Window::count);
    let is_hasty = arguments.sink == Sink::HastyWindowed && !arguments.flush;
    let handler = windows::Handler::new(&arguments.dir, is_hasty)?;
    let options = Windowed::options()
        .backoff(Duration::from_millis(1), Duration::from_millis(10))
        .on_poison(OnPoison::Retry);
    let (state, convert) = (
        arguments.dir.join("state"),
        mischief::converter(names::WINDOWS),
    );
    Ok((options.open(state, window, convert, |window| handler.deliver(window))).await?)
}

async fn serve(sink: impl Sinker + Send + Sync + 'static) -> Result<(), BoxError> {
    Server::new(mischief::Top(sink)).start().await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    if arguments.flush {
        return Ok(windowed(&arguments).await?.flush().await?);
    }
    match arguments.sink {
        Sink::Files => serve(files(&arguments.dir)?).await,
        Sink::Windowed | Sink::HastyWindowed => serve(windowed(&arguments).await?).await,
        Sink::FanOut => {
            serve(FanOut::new(files(&arguments.dir)?).required(windowed(&arguments).await?)).await
        }
        Sink::Hasty => serve(hasty::Hasty::new(&arguments.dir.join(names::FILES))?).await,
    }
}
