//! Opens a connection to the server that takes writes now.
//!
//! tokio-postgres can go through a list of hosts itself, but it waits for ever on one that accepts
//! the connection and then stays silent. So it is given one address at a time.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{error::Error as _, io, time::Duration};

use tokio::{net::lookup_host, time::timeout};
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{Config, Error, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use udsink_core::{BoxError, Throttled, connector::describe};
use uuid::Uuid;

use crate::{connection::Connection, session, settings::Settings, tls};

/// The time that an address gets. The most that `connect_timeout` can set is below a call's
/// time-out, so that every call finds out about at least one address.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    timeout: Duration,
    /// The address to try first. It moves on when that one fails, so that dead hosts are not
    /// waited for again by every call.
    first: AtomicUsize,
}

impl Connector {
    pub(crate) fn new(Settings { config, root_file }: Settings) -> Result<Self, BoxError> {
        let timeout = config.get_connect_timeout().unwrap_or(&DEFAULT_TIMEOUT);
        Ok(Self {
            tls: tls::connector(config.get_ssl_mode(), root_file.as_deref())?,
            timeout: MAX_TIMEOUT.min(*timeout),
            first: AtomicUsize::new(0),
            config,
        })
    }

    /// The error has each address with what went wrong there.
    pub(crate) async fn connect(&self) -> Result<Connection, BoxError> {
        let mut causes = Vec::new();
        let mut is_full = false;
        let servers = self.servers(&mut causes).await;
        let first = self.first.load(Relaxed);
        for index in (0..servers.len()).map(|step| (first + step) % servers.len()) {
            let (address, config) = &servers[index];
            let cause = match timeout(self.timeout, self.connect_to(config)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => {
                    is_full |= error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS);
                    describe(&error)
                }
                Err(_) => format!("no answer in {:?}", self.timeout),
            };
            causes.push(format!("{address}: {cause}"));
            self.first.store(index + 1, Relaxed);
        }
        let causes = causes.join("; ");
        if is_full {
            return Err(Throttled::new(causes).into());
        }
        Err(causes.into())
    }

    /// Every address of every host, with the settings for it alone. A name that does not resolve
    /// is added to `causes`.
    async fn servers(&self, causes: &mut Vec<String>) -> Vec<(String, Config)> {
        let hosts = self.config.get_hosts();
        let fixed = self.config.get_hostaddrs();
        let ports = self.config.get_ports();
        let mut servers = Vec::new();
        for index in 0..hosts.len().max(fixed.len()) {
            let port = *ports.get(index).or(ports.first()).unwrap_or(&5432);
            let mut config = without_hosts(&self.config);
            config.port(port);
            let name = match hosts.get(index) {
                Some(Host::Tcp(name)) => name.clone(),
                Some(Host::Unix(folder)) => {
                    // As in psql, a local socket has no TLS.
                    config.host_path(folder).ssl_mode(SslMode::Disable);
                    servers.push((folder.display().to_string(), config));
                    continue;
                }
                None => fixed[index].to_string(),
            };
            let found = match fixed.get(index) {
                Some(&address) => Ok(vec![address]),
                None => self.resolve(&name).await,
            };
            let found = found.inspect_err(|error| causes.push(format!("{name}: {error}")));
            for address in found.unwrap_or_default() {
                let mut config = config.clone();
                config.host(&name).hostaddr(address);
                servers.push((SocketAddr::new(address, port).to_string(), config));
            }
        }
        servers
    }

    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let found = timeout(self.timeout, lookup_host((name, 0))).await??;
        let mut addresses: Vec<_> = found.map(|address| address.ip()).collect();
        // DNS may give them in another order each time, and `first` counts on the order.
        addresses.sort();
        Ok(addresses)
    }

    /// Under `sslmode=prefer`, a server that offers TLS and then refuses it is tried in plain text.
    async fn connect_to(&self, config: &Config) -> Result<Connection, Error> {
        let mut config = config.clone();
        let mark = format!("udsink {}", Uuid::new_v4());
        config.application_name(&mark);
        let (client, task) = match config.connect(self.tls.clone()).await {
            Err(error) if config.get_ssl_mode() == SslMode::Prefer && refuses_tls(&error) => {
                config.ssl_mode(SslMode::Disable);
                config.connect(self.tls.clone()).await?
            }
            connected => connected?,
        };
        let task = AbortOnDropHandle::new(tokio::spawn(task));
        let name = self.config.get_application_name().unwrap_or("udsink");
        let owns_session = session::start(&client, &mark, name).await?;
        Ok(Connection::new(client, task, owns_session))
    }
}

/// Whether the two sides have no TLS in common, or `pg_hba.conf` has no line for this connection.
fn refuses_tls(error: &Error) -> bool {
    if let Some(error) = error.as_db_error() {
        return error.routine() == Some("ClientAuthentication");
    }
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    let cause = cause.and_then(io::Error::get_ref);
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
}

/// A `Config` cannot forget its hosts, so the rest is copied.
fn without_hosts(all: &Config) -> Config {
    let mut config = Config::new();
    config
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle());
    if let Some(user) = all.get_user() {
        config.user(user);
    }
    if let Some(password) = all.get_password() {
        config.password(password);
    }
    if let Some(database) = all.get_dbname() {
        config.dbname(database);
    }
    if let Some(options) = all.get_options() {
        config.options(options);
    }
    config
}
