use std::{io, path::PathBuf};

use crate::launch;

/// Why a check could not be run. A sink's own faults are in the [`Report`](crate::Report).
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(super) Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot read {}: {cause}", .path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("the input has no messages")]
    EmptyInput,
    #[error("{origin}: {pattern:?} matches no case; {hint}")]
    NoMatch {
        origin: String,
        pattern: String,
        hint: &'static str,
    },
    #[error("no case is left to run: {0}")]
    NothingToRun(String),
    #[error("the sdk profile {0}")]
    NotForSdk(&'static str),
    #[error(transparent)]
    Launch(launch::Error),
}
