//! The faults in the user's code, which `udsink verify` cannot inject from outside.

use std::{fs::File, num::NonZero, path::Path, path::PathBuf, time::Duration};

use tokio::sync::mpsc::Receiver;
use udsink::convert::{self, Bytes};
use udsink::{BoxError, Datum, Datums, Outcomes, Response, SinkRequest, Sinker};
use udsink_crash_test::{Fault, Sink, message, names};

/// Where in the user's code a message is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Site {
    Top,
    Encoder,
    Converter,
    Handler,
}

/// Marks are consecutive, so a fault at each multiple of `every` spreads the faults evenly.
#[derive(Clone)]
pub(crate) struct Injector {
    sink: Sink,
    dir: PathBuf,
    every: NonZero<u64>,
    /// Taken in turn.
    kinds: Vec<Fault>,
}

impl Injector {
    pub(crate) fn new(sink: Sink, dir: &Path, every: NonZero<u64>, kinds: &[Fault]) -> Self {
        Self {
            sink,
            dir: dir.join(names::FAULTS),
            every,
            kinds: kinds.to_vec(),
        }
    }

    /// The fault that is due for this value here. It is due once, whatever the process.
    pub(crate) fn due(&self, value: &[u8], here: Site) -> Option<Fault> {
        let kinds = NonZero::new(self.kinds.len() as u64)?;
        let mark = message::number(value).filter(|&mark| mark % self.every == 0)?;
        let turn = mark / self.every;
        let fault = self.kinds[(turn % kinds) as usize];
        let site = match (self.sink.has_files(), self.sink.has_windows()) {
            _ if fault == Fault::Crash => Site::Top,
            _ if fault.is_in_handler() => Site::Handler,
            (true, true) if (turn / kinds).is_multiple_of(2) => Site::Converter,
            (true, _) => Site::Encoder,
            (false, _) => Site::Converter,
        };
        let record = self.dir.join(format!("{fault}.{mark}"));
        (site == here && File::create_new(record).is_ok()).then_some(fault)
    }

    /// Gives a message's value, after the fault that is due.
    pub(crate) fn converter(self, here: Site) -> impl Fn(&Datum) -> Result<Bytes, BoxError> {
        move |datum| {
            let value = convert::bytes(datum)?;
            match self.due(&value, here) {
                Some(Fault::Fail) => return Err("an injected failure".into()),
                Some(Fault::Panic) => panic!("an injected panic"),
                Some(_) => std::thread::sleep(Duration::from_millis(50)),
                None => {}
            }
            Ok(value)
        }
    }
}

/// A bare sinker, whose panic no adapter catches.
pub(crate) struct Top<S>(pub(crate) S, pub(crate) Injector);

#[udsink::async_trait]
impl<S: Sinker + Send + Sync> Sinker for Top<S> {
    async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
        udsink::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let datums = datums.into_vec();
        let is_due = |datum: &Datum| self.1.due(datum.value(), Site::Top).is_some();
        assert!(!datums.iter().any(is_due), "an injected crash");
        self.0.sink_datums(context.datums(datums)).await
    }

    async fn close_sink(&self) {
        self.0.close_sink().await;
    }
}
