//! How a stream ends through no fault of its own.

use tonic::Status;

pub(super) fn stopping() -> Status {
    Status::unavailable("the sink is stopping")
}

pub(super) fn gone() -> Status {
    Status::cancelled("the engine went away")
}
