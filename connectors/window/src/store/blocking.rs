//! The store's work runs on tokio's blocking threads.

use tokio::task::JoinError;

use crate::error::Error;

/// The result of such a task. Its panic goes on in the caller.
pub(super) fn joined<T>(result: Result<T, JoinError>) -> Result<T, Error> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::Stopped,
    })
}
