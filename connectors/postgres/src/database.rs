//! A database's connections, and the way in which its transactions are sent.
//!
//! No statement is prepared by name and no setting outlives its transaction, so all of this works
//! behind PgBouncer in transaction mode.

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::sync::OnceCell;
use tokio_postgres::{Client, Error};
use udsink_core::connector::{Connections, Lease};
use udsink_core::{BoxError, ErrorClass};

use crate::connect::{Connection, Connector};
use crate::errors::failure;
use crate::settings::Settings;
use crate::statement::Statement;

/// The server gives up before the sink does. Otherwise each call that timed out behind a lock
/// would leave a process waiting there, and a sink that is cut off would keep its own locks.
/// Compiling a statement takes far longer than running it once.
pub(crate) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL statement_timeout = '8s'; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; \
    SET LOCAL jit = off";

/// With `synchronous_commit` off, a crash would lose rows that were acknowledged. Any other value
/// is the operator's choice. A transaction that writes must run this before its `COMMIT`.
pub(crate) const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') = 'off'";

/// Lets replicas start together.
const SETUP_LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('udsink setup'))";

pub(crate) struct Database {
    connector: Connector,
    connections: Connections<Connection>,
    setup: Vec<String>,
    is_set_up: OnceCell<()>,
}

impl Database {
    /// Connects only when asked to, so the database may come up after the sink.
    pub(crate) fn new(settings: Settings, setup: Vec<String>) -> Result<Self, BoxError> {
        Ok(Self {
            connector: Connector::new(settings)?,
            connections: Connections::default(),
            setup,
            is_set_up: OnceCell::new(),
        })
    }

    /// A connection to a database in which the setup has run.
    pub(crate) async fn lease(&self) -> Result<Lease<'_, Connection>, BoxError> {
        self.connections.retain(|idle| !idle.client.is_closed());
        let lease = self.connections.lease(|| self.connector.connect()).await?;
        let set_up = || self.set_up(&lease.client);
        self.is_set_up.get_or_try_init(set_up).await?;
        Ok(lease)
    }

    async fn set_up(&self, client: &Client) -> Result<(), BoxError> {
        if self.setup.is_empty() {
            return Ok(());
        }
        let setup = self.setup.iter().map(String::as_str);
        let start = [BEGIN, SETUP_LOCK].into_iter();
        for sql in start.chain(setup).chain([DURABLE, "COMMIT"]) {
            let done = client.batch_execute(sql).await;
            done.map_err(|error| format!("the setup SQL failed: {}", failure(error)))?;
        }
        Ok(())
    }
}

/// Keeps the connection if the server took the rows, or answered that they are at fault. Its
/// transaction must have ended.
pub(crate) fn release_if_sound<T>(lease: Lease<'_, Connection>, result: &Result<T, BoxError>) {
    let class = result.as_ref().err().map(|error| ErrorClass::of(&**error));
    if let None | Some(ErrorClass::Poison | ErrorClass::Suspected | ErrorClass::Split) = class {
        lease.release();
    }
}

/// Sends all the statements before it waits for the first answer, and returns the first error.
///
/// Inside a transaction, the statements after one that failed do nothing, and a `COMMIT` rolls back.
pub(crate) async fn pipeline<'a>(
    client: &Client,
    statements: impl IntoIterator<Item = &'a Statement>,
) -> Result<(), Error> {
    let mut answers = Vec::new();
    for statement in statements {
        // The first poll sends the statement, so this loop decides the order.
        let mut answer = Box::pin(maybe_done(statement.execute(client)));
        answer.as_mut().now_or_never();
        answers.push(answer);
    }
    let mut result = Ok(());
    for mut answer in answers {
        answer.as_mut().await;
        if let Some(answered) = answer.as_mut().take_output() {
            result = result.and(answered);
        }
    }
    result
}
