//! A database's connections, and the user's SQL that runs before the first write.

use tokio::sync::OnceCell;
use tokio_postgres::Client;
use udsink_core::connector::{Connections, Lease};
use udsink_core::{BoxError, ErrorClass};

use crate::connect::Connector;
use crate::connection::Connection;
use crate::errors::failure;
use crate::session::{BEGIN, DURABLE};
use crate::settings::Settings;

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
        self.connections.retain(|idle| !idle.is_closed());
        let lease = self.connections.lease(|| self.connector.connect()).await?;
        let set_up = || self.set_up(&lease);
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
