//! Tells the driver what an error from PostgreSQL means.

use tokio_postgres::error::{DbError, SqlState};
use udsink_core::connector::{Split, warn_throttled};
use udsink_core::{BoxError, Poison, Throttled, TimedOut};

/// The routine in PostgreSQL that reports a trigger's `RAISE`, which may have any code and text.
const RAISE: &str = "exec_stmt_raise";

/// Code 54000 says only that some limit was reached, so the source file has to tell whose it is.
/// These have run out of transaction ids, or of room for a table.
const SERVER_LIMITS: [&str; 5] = ["varsup.c", "multixact.c", "md.c", "bufmgr.c", "localbuf.c"];
/// These have a row or a value that is too large to store or to index.
const ROW_LIMITS: [&str; 4] = ["nbtutils.c", "indextuple.c", "hio.c", "ginentrypage.c"];

/// Whose fault an error is. The text is the kind of poison.
enum Fault {
    Row(&'static str),
    RowOrTable(&'static str),
    NotTheRow,
}

/// Classifies the error of a statement that carried messages' values.
pub(crate) fn classify(error: tokio_postgres::Error) -> BoxError {
    let Some(refusal) = error.as_db_error() else {
        return error.into();
    };
    if refusal.routine() == Some("ExecOnConflictUpdate")
        && *refusal.code() == SqlState::CARDINALITY_VIOLATION
    {
        return Split::new("two messages spell the key of one row differently").into();
    }
    // This text may quote the row. The SDK gives it to the fallback sink, and logs the kind.
    let poison = |kind| Poison::new(refusal.clone()).kind(kind);
    match fault(refusal) {
        Fault::Row(kind) => poison(kind).into(),
        Fault::RowOrTable(kind) => {
            // The operator has a little time to mend the table before messages are diverted.
            let table = refusal.table().unwrap_or("the table");
            warn_throttled!(
                "{table} refuses a message ({kind}), which waits before it is diverted"
            );
            poison(kind).suspected().into()
        }
        Fault::NotTheRow => failure(error),
    }
}

/// Classifies an error for which no message is to blame.
pub(crate) fn failure(error: tokio_postgres::Error) -> BoxError {
    let Some(error) = error.as_db_error() else {
        return error.into();
    };
    // This text is logged, so it leaves out the parts that may quote the row.
    tracing::debug!(%error, "a statement failed");
    let message = match error.routine() {
        Some(RAISE) if error.code().code().starts_with("40") => "a trigger asked for a retry",
        _ => error.message(),
    };
    let text = format!("{message} (SQLSTATE {})", error.code().code());
    match *error.code() {
        SqlState::QUERY_CANCELED => TimedOut::new(text).into(),
        SqlState::LOCK_NOT_AVAILABLE => Throttled::new(text).into(),
        _ => text.into(),
    }
}

/// A constraint or a trigger may also refuse every row. The budget for diverting then holds the
/// stream.
fn fault(error: &DbError) -> Fault {
    let code = error.code().code();
    let class = code.get(..2).unwrap_or_default();
    let routine = error.routine().unwrap_or_default();
    let file = error.file().unwrap_or_default();
    match (class, code) {
        // Class 40 asks for a retry.
        ("40", _) => Fault::NotTheRow,
        ("P0", _) => Fault::Row("trigger"),
        _ if routine == RAISE => Fault::Row("trigger"),
        _ if routine == "ExecWithCheckOptions" => Fault::Row("row_policy"),
        // The row's key may be far out, or the partition may be late.
        _ if routine == "ExecFindPartition" => Fault::RowOrTable("no_partition"),
        // A sequence has run out.
        (_, "2200H") => Fault::NotTheRow,
        // An error with a context comes from a trigger's own statement.
        (_, "23502") if error.where_().is_some() => Fault::RowOrTable("trigger"),
        (_, "23502") => Fault::Row("missing_value"),
        // Another sink or replica may be about to write the row that it refers to.
        (_, "23503") => Fault::RowOrTable("foreign_key"),
        ("23", _) => Fault::Row("constraint"),
        // A `bigint` did not fit an `integer`, as when a `serial` column is full.
        (_, "22003") if routine == "int84" => Fault::RowOrTable("invalid_value"),
        ("22", _) => Fault::Row("invalid_value"),
        (_, "54000") if SERVER_LIMITS.contains(&file) => Fault::NotTheRow,
        (_, "54000") if ROW_LIMITS.contains(&file) => Fault::Row("too_large"),
        ("54", _) => Fault::RowOrTable("too_large"),
        ("21", _) => Fault::RowOrTable("trigger"),
        // Some types, such as `tsquery`, `ltree` and `hstore`, refuse a value with these codes.
        (_, "42601" | "0A000") => Fault::RowOrTable("invalid_value"),
        (_, "XX000") if file.starts_with("hstore") || file.starts_with("lwgeom") => {
            Fault::RowOrTable("invalid_value")
        }
        _ => Fault::NotTheRow,
    }
}
