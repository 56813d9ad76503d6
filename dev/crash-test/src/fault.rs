use clap::ValueEnum;

use crate::Sink;

/// What can be done to a sink.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL, at a random moment of a batch or just after it.
    Kill,
    /// SIGKILL, and again while the next process starts.
    KillTwice,
    /// SIGTERM, at a random moment. The sink must exit with status 0.
    Terminate,
    /// The socket is cut, at a random moment.
    Cut,
    /// The encoder or the converter fails for one message.
    Fail,
    /// It panics.
    Panic,
    /// It blocks its thread for 50 ms.
    Stall,
    /// The outermost sinker panics, which stops the server.
    Crash,
    /// The window handler fails, halfway through a window.
    FlushFail,
    /// It panics there.
    FlushPanic,
    /// It stalls there for ever, while batches go on. Then it gets SIGKILL.
    FlushKill,
    /// It stalls there for ever. Then it gets SIGTERM.
    FlushTerminate,
}

impl Fault {
    pub(crate) fn all_for(sink: Sink) -> Vec<Self> {
        let all = Self::value_variants().iter().copied();
        all.filter(|fault| fault.suits(sink)).collect()
    }

    pub(crate) fn suits(self, sink: Sink) -> bool {
        sink.has_windows() || self.order().is_none()
    }

    /// What the window handler is told.
    pub(crate) fn order(self) -> Option<&'static str> {
        match self {
            Self::FlushFail => Some("fail"),
            Self::FlushPanic => Some("panic"),
            Self::FlushKill | Self::FlushTerminate => Some("hang"),
            _ => None,
        }
    }

    /// What one message's header says.
    pub(crate) fn header(self) -> Option<&'static str> {
        match self {
            Self::Fail => Some("fail"),
            Self::Panic | Self::Crash => Some("panic"),
            Self::Stall => Some("stall"),
            _ => None,
        }
    }

    /// What is done from outside, during a round.
    pub(crate) fn blow(self) -> Option<Blow> {
        match self {
            Self::Kill | Self::KillTwice | Self::FlushKill => Some(Blow::Kill),
            Self::Terminate | Self::FlushTerminate => Some(Blow::Terminate),
            Self::Cut => Some(Blow::Cut),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blow {
    Kill,
    Terminate,
    Cut,
}
