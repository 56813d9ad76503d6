//! Connections to the server that takes writes now.

use std::{ops::Deref, pin::Pin, time::Duration};

use deadpool_postgres::{ConfigConnectImpl, Connect, Manager, ManagerConfig, Object, PoolError};
use tokio::task::JoinHandle;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config, Error, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;
use udsink::BoxError;
use udsink::connector::describe;

use crate::tls;

/// Short enough that a call can pass over two dead hosts and reach a third.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Pool(deadpool_postgres::Pool);

impl Pool {
    /// Connects only when asked to, so the database may come up after the sink.
    pub fn new(url: &str, size: usize) -> Result<Self, BoxError> {
        let config = parse(url).map_err(|error| format!("DATABASE_URL: {error}"))?;
        let tls = tls::connector(config.get_ssl_mode())?;
        let connector = Connector(ConfigConnectImpl { tls });
        let manager = Manager::from_connect(config, connector, ManagerConfig::default());
        let pool = deadpool_postgres::Pool::builder(manager).max_size(size);
        Ok(Self(pool.build()?))
    }

    pub async fn lease(&self) -> Result<Lease<'_>, PoolError> {
        Ok(Lease {
            connection: Some(self.0.get().await?),
            pool: self,
        })
    }
}

fn parse(url: &str) -> Result<Config, String> {
    if url.contains("sslrootcert=") {
        return Err("leave out sslrootcert, and set SSL_CERT_FILE to that file".into());
    }
    // tokio-postgres does not know these modes, and here `require` checks all that they do.
    let url = url
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    // A Secret made from a file ends in a newline.
    let mut config: Config = url.trim().parse().map_err(|error| describe(&error))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err("it names no host, as postgres://USER@HOST/DATABASE does".into());
    }
    // Of several hosts, or several addresses of one name, this picks the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    Ok(config)
}

/// A connection that is used again only if it is [released](Self::release).
///
/// After an error or a time-out it may lead to a server that has been demoted or has gone silent,
/// and then so do the idle ones. All are closed, and the next call looks the address up again.
pub struct Lease<'a> {
    connection: Option<Object>,
    pool: &'a Pool,
}

impl Lease<'_> {
    pub fn release(mut self) {
        self.connection = None;
    }
}

impl Deref for Lease<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.connection.as_ref().expect("it is held to the end")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            drop(Object::take(connection));
            self.pool.0.retain(|_, _| false);
        }
    }
}

/// Gives `sslmode=prefer`, the default, its meaning in libpq: if the server offers TLS and then
/// does not let the sink in with it, plain text is tried.
struct Connector(ConfigConnectImpl<MakeRustlsConnect>);

type Connected = Result<(Client, JoinHandle<()>), Error>;

impl Connect for Connector {
    fn connect(&self, config: &Config) -> Pin<Box<dyn Future<Output = Connected> + Send + '_>> {
        let mut config = config.clone();
        Box::pin(async move {
            match self.0.connect(&config).await {
                Err(error) if config.get_ssl_mode() == SslMode::Prefer && may_be_tls(&error) => {
                    self.0.connect(config.ssl_mode(SslMode::Disable)).await
                }
                connected => connected,
            }
        })
    }
}

/// A failed handshake has no code, and a refusal by `pg_hba.conf` has this one.
fn may_be_tls(error: &Error) -> bool {
    let refused = &SqlState::INVALID_AUTHORIZATION_SPECIFICATION;
    error.code().is_none_or(|code| code == refused)
}
