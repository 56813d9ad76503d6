//! Tells the SDK what an error from PostgreSQL means: bad data, overload, a time-out or a failure.

use tokio_postgres::error::{DbError, SqlState};
use udsink::{BoxError, Poison, Throttled, TimedOut};

/// The routine in PostgreSQL that reports a trigger's `RAISE`, which may have any code and text.
const RAISE: Option<&str> = Some("exec_stmt_raise");

pub fn classify(error: tokio_postgres::Error) -> BoxError {
    let Some(error) = error.as_db_error() else {
        return error.into();
    };
    if let Some(kind) = poison_kind(error) {
        // This text may quote the row. The SDK gives it to the fallback sink, and logs the kind.
        return Poison::new(error.clone()).kind(kind).into();
    }
    // This text is logged, so it leaves out the parts that may quote the row.
    tracing::debug!(%error, "a statement failed");
    let message = match error.routine() {
        RAISE => "a trigger asked for a retry",
        _ => error.message(),
    };
    let text = format!("{message} (SQLSTATE {})", error.code().code());
    match *error.code() {
        SqlState::QUERY_CANCELED => TimedOut::new(text).into(),
        SqlState::LOCK_NOT_AVAILABLE => Throttled::new(text).into(),
        _ => text.into(),
    }
}

/// What is wrong with the row, if a row's values can cause this error.
///
/// A constraint or a trigger may also refuse every row. The SDK's budget for diverting then holds
/// the stream.
fn poison_kind(error: &DbError) -> Option<&'static str> {
    let code = error.code().code();
    match (code.get(..2)?, code, error.routine()) {
        // Class 40 asks for a retry.
        ("40", ..) => None,
        ("P0", ..) | (.., RAISE) => Some("trigger"),
        // These are the table's fault: a `NOT NULL` column that the sink does not fill, a sequence
        // that has run out, and a partition that has yet to be made.
        (_, "23502" | "2200H", _) | (.., Some("ExecFindPartition")) => None,
        ("23", ..) => Some("constraint"),
        // Two ids that the column takes for one, a value that does not fit, or one too long to index.
        ("21" | "22", ..) | (_, "54000", _) => Some("invalid_value"),
        (.., Some("ExecWithCheckOptions")) => Some("row_policy"),
        _ => None,
    }
}
