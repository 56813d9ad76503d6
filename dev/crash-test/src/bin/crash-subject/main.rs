//! The sinks that the crash test kills, with user code that misbehaves on request.

mod acks_early;
mod injector;
mod windows;

use std::{num::NonZero, path::PathBuf, time::Duration};

use clap::Parser;
use udsink::sinks::{Files, Format};
use udsink::window::{Window, Windowed};
use udsink::{BoxError, FanOut, OnPoison, Server, Sinker};
use udsink_crash_test::{Fault, Sink, audit, names};

use crate::acks_early::AcksEarly;
use crate::injector::{Injector, Site, Top};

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
    /// Prints the marks that are stored and exits, instead of serving.
    #[arg(long)]
    print: bool,
    /// Logs to standard error.
    #[arg(long)]
    log: bool,
    /// The faults to inject, in turn.
    #[arg(long)]
    inject: Vec<Fault>,
    /// How many messages there are for each of them.
    #[arg(long, default_value = "1")]
    every: NonZero<u64>,
}

impl Arguments {
    fn injector(&self) -> Injector {
        Injector::new(self.sink, &self.dir, self.every, &self.inject)
    }
}

fn files(arguments: &Arguments) -> Result<Files, BoxError> {
    let files =
        Files::by_key(arguments.dir.join(names::FILES), Format::JsonLines)?.rotate_at(1 << 20);
    let encoder = arguments.injector().converter(Site::Encoder);
    Ok(files.encoder(encoder).on_poison(OnPoison::Retry))
}

async fn windowed(arguments: &Arguments) -> Result<Windowed, BoxError> {
    let short = Window::after_first(Duration::from_millis(50)).or_count(2000);
    let window = arguments.count.map_or(short, Window::count);
    let acks_early = arguments.sink == Sink::HandlerAcksEarly && !arguments.flush;
    let handler = windows::Handler::new(&arguments.dir, arguments.injector(), acks_early)?;
    let mut options = Windowed::options()
        .backoff(Duration::from_millis(1), Duration::from_millis(10))
        .on_poison(OnPoison::Retry);
    if arguments.inject.contains(&Fault::FlushTerminate) {
        // That fault makes the handler hang, which would hold each stop up for 15 s.
        options = options.flush_on_stop(Duration::from_millis(200));
    }
    if arguments.sink == Sink::HandlerAcksEarly && arguments.flush {
        // `udsink verify` also tries to read while the sink still has the store.
        options = options.wait_for_lock(Duration::from_millis(500));
    }
    let state = arguments.dir.join("state");
    let convert = arguments.injector().converter(Site::Converter);
    Ok(options
        .open(state, window, convert, |window| handler.deliver(window))
        .await?)
}

async fn serve(
    sink: impl Sinker + Send + Sync + 'static,
    arguments: &Arguments,
) -> Result<(), BoxError> {
    Server::new(Top(sink, arguments.injector())).start().await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments = &Arguments::parse();
    let _telemetry = arguments.log.then(udsink::telemetry::init).transpose()?;
    match arguments.sink {
        sink if arguments.print => Ok(audit::print(sink, &arguments.dir)?),
        _ if arguments.flush => Ok(windowed(arguments).await?.flush().await?),
        Sink::Files => serve(files(arguments)?, arguments).await,
        Sink::Windowed | Sink::HandlerAcksEarly => {
            serve(windowed(arguments).await?, arguments).await
        }
        Sink::FanOut => {
            let both = FanOut::new(files(arguments)?).required(windowed(arguments).await?);
            serve(both, arguments).await
        }
        Sink::AcksEarly => {
            serve(
                AcksEarly::new(&arguments.dir.join(names::FILES))?,
                arguments,
            )
            .await
        }
    }
}
