use std::fmt;

use clap::ValueEnum;

use crate::sink::Sink;

/// What can be done to a sink. `udsink verify` injects the first five, and the subject the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    /// SIGKILL, at a random moment of a batch.
    Kill,
    /// SIGKILL, right after an acknowledgement.
    KillAfterAck,
    /// SIGKILL, and again while the next process starts.
    KillTwice,
    /// SIGTERM, at a random moment. The sink must exit with status 0.
    Terminate,
    /// The socket is cut, at a random moment.
    CutSocket,
    /// The encoder or the converter fails for one message.
    Fail,
    /// It panics.
    Panic,
    /// It blocks its thread for 50 ms.
    Block,
    /// The outermost sinker panics, which stops the server.
    Crash,
    /// The window handler fails, partway through a window.
    FlushFail,
    /// It panics there.
    FlushPanic,
    /// It hangs there, while batches go on. Then the process gets SIGKILL.
    FlushKill,
    /// It hangs there. Then the process gets SIGTERM, and exits with 1 as it cannot deliver.
    FlushTerminate,
}

impl Fault {
    pub(crate) fn suits(self, sink: Sink) -> bool {
        let is_in_sdk_sink = matches!(self, Self::Fail | Self::Panic | Self::Block);
        (sink.has_windows() || !self.is_in_handler())
            && !(sink == Sink::AcksEarly && is_in_sdk_sink)
    }

    pub(crate) fn is_of_verify(self) -> bool {
        matches!(
            self,
            Self::Kill | Self::KillAfterAck | Self::KillTwice | Self::Terminate | Self::CutSocket
        )
    }

    /// Whether it comes in the window handler.
    pub fn is_in_handler(self) -> bool {
        matches!(
            self,
            Self::FlushFail | Self::FlushPanic | Self::FlushKill | Self::FlushTerminate
        )
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
