//! The kinds of fault.

use std::fmt;

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Fault {
    /// SIGKILL at a random moment of a batch
    Kill,
    /// SIGKILL right after the acknowledgement of a single message
    KillAfterAck,
    /// SIGKILL right after that of a batch, and again while the next process starts
    KillTwice,
    /// SIGTERM at a random moment of a batch
    Terminate,
    /// The engine's socket is cut at a random moment of a batch
    CutSocket,
    /// Earlier messages are sent again, after later ones of their keys
    Redeliver,
    /// The proxy drops its connections, and refuses new ones
    Refuse,
    /// SIGKILL, and the proxy refuses connections while the next process starts
    DownAtStart,
    /// The proxy cuts a connection before the request has passed
    CutRequest,
    /// The proxy cuts a connection after the request has passed, in place of the reply
    CutReply,
    /// The proxy holds requests back, and then passes on those that the sink still waits for
    Stall,
    /// The proxy's open connections fall silent for good, while new ones work
    Silence,
    /// The proxy answers 429, with Retry-After
    #[value(name = "http-429")]
    Http429,
    /// The proxy answers 500
    #[value(name = "http-500")]
    Http500,
    /// The proxy answers 503
    #[value(name = "http-503")]
    Http503,
}

impl Fault {
    /// The status with which the proxy answers.
    pub(super) fn status(self) -> Option<u16> {
        match self {
            Self::Http429 => Some(429),
            Self::Http500 => Some(500),
            Self::Http503 => Some(503),
            _ => None,
        }
    }

    pub(super) fn needs_proxy(self) -> bool {
        !matches!(
            self,
            Self::Kill
                | Self::KillAfterAck
                | Self::KillTwice
                | Self::Terminate
                | Self::CutSocket
                | Self::Redeliver
        )
    }

    /// Whether the proxy stops listening.
    pub(super) fn refuses(self) -> bool {
        matches!(self, Self::Refuse | Self::DownAtStart)
    }

    /// The mistake that most often loses messages at this fault.
    pub(super) fn likely_cause(self) -> &'static str {
        match self {
            Self::Kill | Self::KillAfterAck | Self::KillTwice => {
                "the sink acknowledges messages that are still in its memory. Flush or commit \
                 before you answer"
            }
            Self::Terminate => {
                "the sink exits on SIGTERM with acknowledged messages in its memory. Flush or \
                 commit before you answer"
            }
            Self::CutSocket => {
                "the sink drops its buffer when a stream breaks, or takes a redelivered message \
                 for one that it has stored"
            }
            Self::Redeliver => {
                "the sink keeps whichever message of a key came last. Store the version with the \
                 row, and let a write or a delete through only if its version is higher"
            }
            Self::Refuse | Self::CutRequest | Self::CutReply => {
                "the sink swallows a connection error, or does not wait for the destination's \
                 reply. Fail the messages that the destination has not confirmed"
            }
            Self::DownAtStart => {
                "the sink acknowledges messages although it could not connect at its start, or \
                 that were still in its memory when it was killed. Fail the messages that the \
                 destination has not confirmed"
            }
            Self::Stall | Self::Silence => {
                "the sink takes a time-out for success. Fail the messages that the destination \
                 has not confirmed"
            }
            Self::Http429 | Self::Http500 | Self::Http503 => {
                "the sink takes an HTTP error status for success. Acknowledge only on 2xx"
            }
        }
    }
}

/// A fault, and where it happens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Injection {
    pub(super) fault: Fault,
    /// For a fault of a proxy, the place of its `--proxy` among those flags.
    pub(super) proxy: Option<usize>,
}

/// Writes the name that `--only` takes.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
