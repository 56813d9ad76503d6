//! The settings under which the sink's statements run.
//!
//! Behind PgBouncer in transaction mode, other clients share the server's session. So a setting
//! outlives its transaction only on a session that is known to be the sink's own.

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

/// The server gives up before the sink does. Otherwise each call that timed out behind a lock
/// would leave a process waiting there, and a sink that is cut off would keep its own locks.
/// Compiling a statement takes far longer than running it once.
pub(crate) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL statement_timeout = '8s'; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; \
    SET LOCAL jit = off";

/// The same, for a statement that is a transaction by itself.
const FOR_SESSION: &str = "SET default_transaction_isolation = 'read committed'; \
    SET statement_timeout = '8s'; \
    SET jit = off";

/// With `synchronous_commit` off, a crash would lose rows that were acknowledged. Any other value
/// is the operator's choice. A transaction that writes must run this before it commits.
pub(crate) const DURABLE: &str = "SELECT set_config('synchronous_commit', \
    replace(current_setting('synchronous_commit'), 'off', 'on'), true)";

/// Gives a new session its `application_name`, and says whether it is this connection's alone.
///
/// The connection must have been opened under the unique name `mark`. A pooler passes that on with
/// `SET`, so only a session that was started for this connection goes back to it on a reset.
pub(crate) async fn start(client: &Client, mark: &str, name: &str) -> Result<bool, Error> {
    let sql = "SELECT set_config('application_name', NULL, true) = $1, \
        set_config('application_name', $2, false)";
    let parameters = [(&mark as _, Type::TEXT), (&name as _, Type::TEXT)];
    let is_own = client.query_typed_one(sql, &parameters).await?.try_get(0)?;
    if is_own {
        client.batch_execute(FOR_SESSION).await?;
    }
    Ok(is_own)
}
