use std::io;

/// What is wrong with an input, and on which line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub(crate) struct Error {
    pub(super) line: u64,
    pub(super) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the message is over the 64 MiB that the engine sends at most")]
    OverFrame,
    #[error("{0}")]
    Record(String),
}

impl Cause {
    pub(super) fn record(text: impl Into<String>) -> Self {
        Self::Record(text.into())
    }
}
