//! The statuses that end a stream.

use tonic::Status;

pub(super) fn stopping() -> Status {
    Status::unavailable("the sink is stopping")
}

pub(super) fn gone() -> Status {
    Status::cancelled("the engine went away")
}

pub(super) fn invalid(problem: impl Into<String>) -> Status {
    Status::invalid_argument(problem)
}
