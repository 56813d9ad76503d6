//! Why a transaction has ended, and whose fault that is.

use tokio_postgres::error::SqlState;
use udsink_core::{BoxError, Poison};

use crate::errors::{classify, failure};

pub(super) const GRANT_REPLICA: &str = "run `GRANT SET ON PARAMETER session_replication_role` for \
    the sink's user, or drop them from the mirror";

#[derive(Debug)]
pub(super) enum Fault {
    Server(tokio_postgres::Error),
    Other(BoxError),
}

impl Fault {
    pub(super) fn other(error: impl Into<BoxError>) -> Self {
        Self::Other(error.into())
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Server(error)
    }
}

/// The source took every change, so some refusals mean that the mirror lacks something.
pub(super) fn explain(fault: Fault) -> BoxError {
    let error = match fault {
        Fault::Server(error) => error,
        Fault::Other(error) => return error,
    };
    let Some(refusal) = error.as_db_error() else {
        return error.into();
    };
    let remedy = match (refusal.code(), refusal.routine()) {
        (&SqlState::FOREIGN_KEY_VIOLATION, _) => format!(
            "a snapshot, or another topic, does not keep the order that foreign keys need: \
             {GRANT_REPLICA}"
        ),
        (_, Some("ExecFindPartition")) => "add the partition to the mirror".into(),
        (_, Some("enum_in")) => "add the value to the mirror's type".into(),
        // Another replica may be about to write the change that frees the value.
        (&SqlState::UNIQUE_VIOLATION | &SqlState::EXCLUSION_VIOLATION, _) => {
            let poison = Poison::new(refusal.clone()).kind("constraint");
            return poison.suspected().into();
        }
        _ => return classify(error),
    };
    format!("{}: {remedy}", failure(error)).into()
}
