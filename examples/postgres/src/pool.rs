//! Keeps connections between calls. The SDK limits the calls, and so the connections.

use std::ops::Deref;

use parking_lot::Mutex;
use tokio_postgres::Client;
use udsink::BoxError;

use crate::connect::{Connection, Connector};

pub struct Pool {
    connector: Connector,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    /// Connects only when asked to, so the database may come up after the sink.
    pub fn new(connector: Connector) -> Self {
        let idle = Mutex::default();
        Self { connector, idle }
    }

    pub async fn lease(&self) -> Result<Lease<'_>, BoxError> {
        let idle = self.idle.lock().pop();
        let connection = match idle.filter(|idle| !idle.client.is_closed()) {
            Some(connection) => connection,
            None => self.connector.connect().await?,
        };
        Ok(Lease {
            connection: Some(connection),
            pool: self,
        })
    }
}

/// A connection that is used again only if it is [released](Self::release).
///
/// After an error or a time-out, its server may have been demoted or have gone silent. The idle
/// connections lead to the same server, so all are closed, and the next call connects anew.
pub struct Lease<'a> {
    connection: Option<Connection>,
    pool: &'a Pool,
}

impl Lease<'_> {
    pub fn release(mut self) {
        self.pool.idle.lock().extend(self.connection.take());
    }
}

impl Deref for Lease<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        let connection = self.connection.as_ref();
        &connection.expect("it is held to the end").client
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.connection.is_some() {
            self.pool.idle.lock().clear();
        }
    }
}
