use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tower::util::BoxCloneService;
use udsink_core::adapter::BatchSink;
use udsink_core::connector::{SetupError, describe};
use udsink_core::{Batch, BoxError, Datum, convert};

use crate::action::RowAction;
use crate::database::Database;
use crate::settings::Settings;
use crate::target::Rules;
use crate::writer::{Results, Writer};

/// Half of the engine's default batch, so that the server has two statements to work on.
pub(crate) const CHUNK_LEN: usize = 250;
pub(crate) const CHUNK_BYTES: usize = 4 << 20;
/// Each call uses one connection.
pub(crate) const MAX_CALLS: usize = 8;
/// A little over the server's own limit for a statement.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

type Sink = BatchSink<RowAction, BoxCloneService<Batch<RowAction>, Results, BoxError>>;

/// Builds a sink that writes to a PostgreSQL table, of version 12 or later.
///
/// This one stores JSON objects, each field in the column of the same name:
///
/// ```no_run
/// use udsink::{BoxError, Server, sinks::Postgres};
///
/// #[tokio::main]
/// async fn main() -> Result<(), BoxError> {
///     let sink = Postgres::from_env("DATABASE_URL").table("events").json()?;
///     Server::new(sink).start().await
/// }
/// ```
///
/// The sink reads the table's definition from the database, and follows a migration with no
/// restart. It never creates or alters the table. [`PostgresTable`] says how rows are written.
///
/// # Connecting
///
/// The database need not be up when the sink starts. If the URL has several hosts, the sink tries
/// them in turn and stays with the one that takes writes. Each has 3 s to answer, which
/// `connect_timeout` can raise to 8 s. `load_balance_hosts` has no effect.
///
/// | `sslmode`, or else `PGSSLMODE` | Encrypts | Checks the certificate |
/// |---|---|---|
/// | `disable` | never | no |
/// | `prefer`, the default | if the server allows it | no |
/// | `require`, `verify-ca`, `verify-full` | always | its issuer, its dates and its name |
///
/// The sink trusts the certificates in the first of these:
///
/// 1. the file that `PGSSLROOTCERT` names;
/// 2. `~/.postgresql/root.crt`;
/// 3. `SSL_CERT_FILE` and `SSL_CERT_DIR`;
/// 4. the system's store.
///
/// The host must be among the certificate's subject alternative names. Client certificates are not
/// supported. `PGCHANNELBINDING` works as in psql. The sink refuses to start if a variable, such as
/// `PGSSLCRL` or `PGSERVICE`, may ask for a security check that it cannot make. It does not read
/// psql's other variables.
#[must_use]
pub struct Postgres {
    settings: Result<Settings, String>,
    setup: Vec<String>,
}

impl Postgres {
    /// Writes to the database at this URL. libpq's `key=value` form works too.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self {
            settings: Settings::new("the URL", url.as_ref()),
            setup: Vec::new(),
        }
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Self {
        Self {
            settings: Settings::from_env(variable),
            setup: Vec::new(),
        }
    }

    /// Runs your SQL before the first write, for example to create the table.
    ///
    /// It runs each time the program starts, in a transaction, and in one replica at a time. Each
    /// statement has 8 s. If it fails, messages wait, and it is tried again.
    ///
    /// ```
    /// # use udsink::sinks::Postgres;
    /// let database = Postgres::from_env("DATABASE_URL")
    ///     .setup("CREATE TABLE IF NOT EXISTS events (id uuid PRIMARY KEY, body jsonb)");
    /// ```
    pub fn setup(mut self, sql: impl Into<String>) -> Self {
        self.setup.push(sql.into());
        self
    }

    /// Names the table as SQL would: `events`, `shop.orders`, or `"Order Lines"` with its quotes.
    pub fn table(self, name: impl Into<String>) -> PostgresTable {
        PostgresTable {
            postgres: self,
            name: name.into(),
            rules: Rules::default(),
        }
    }

    pub(crate) fn into_database(self) -> Result<Database, SetupError> {
        let database = match self.settings {
            Ok(settings) => Database::new(settings, self.setup),
            Err(error) => Err(error.into()),
        };
        database.map_err(|error| SetupError::new("connect to PostgreSQL", error))
    }
}

/// Leaves out the settings, since any part of a malformed URL could be the password.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").finish_non_exhaustive()
    }
}

/// Chooses how a [`Postgres`] sink writes to its table. [`json`](Self::json), [`rows`](Self::rows)
/// or [`actions`](Self::actions) then makes the sink.
///
/// - A row that has all of the primary key's columns is an upsert. Any other is an insert.
/// - An absent field gets the column's default on an insert, and is left alone on an update.
///   `null` is NULL.
/// - A value is stored exactly, or its message is [poison](udsink_core::Poison).
/// - A row's versions are written in the order sent. So are all rows, if the table has a second
///   unique key, a trigger, or a foreign key to itself.
///
/// A call is one transaction, of up to 250 messages and 4 MiB, and up to 8 run at once. The methods
/// of [`BatchSink`] change that. Do not call `order_by`, which would replace the sink's own order.
#[derive(Debug)]
#[must_use]
pub struct PostgresTable {
    postgres: Postgres,
    name: String,
    rules: Rules,
}

impl PostgresTable {
    /// Finds rows by these columns, in place of the primary key. A unique index must have exactly
    /// these, and no `WHERE`.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rules.key = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Names a column, with a time or a number, that keeps an older row from replacing a newer one.
    ///
    /// An older row is acknowledged and changes nothing. Of two with the same version, the one
    /// that comes later stays. An upsert or a delete with no version is poison. So is one whose
    /// time is over a day ahead, because it would keep out the row's later versions.
    ///
    /// A row that was deleted leaves no version behind, so an older one can bring it back.
    pub fn version(mut self, column: impl Into<String>) -> Self {
        self.rules.version = Some(column.into());
        self
    }

    /// Never updates a row. A message with the key of a row that is there is acknowledged, and
    /// changes nothing.
    pub fn keep_first(mut self) -> Self {
        self.rules.keeps_first = true;
        self
    }

    /// Drops a field that has no column, or whose column the database generates. By default, its
    /// message is poison.
    pub fn ignore_unknown_fields(mut self) -> Self {
        self.rules.ignores_unknown_fields = true;
        self
    }

    /// Makes a sink for messages that are JSON objects, or returns any mistake made on the way.
    pub fn json(self) -> Result<Sink, SetupError> {
        self.actions(|datum| Ok(RowAction::shared(convert::bytes(datum)?)?))
    }

    /// Makes a sink that writes what `row` gives, which is anything that serializes as an object.
    ///
    /// `row` is a [converter](udsink_core::convert::Convert): its error makes the message poison, and
    /// [`Skip`](udsink_core::Skip) acknowledges a message that needs no write.
    ///
    /// ```
    /// use serde_json::json;
    /// use udsink::{convert, sinks::Postgres};
    ///
    /// let table = Postgres::new("postgres://app@db/home").table("readings").version("read_at");
    /// let sink = table.rows(|datum| {
    ///     Ok(json!({
    ///         "sensor": datum.key_path(),
    ///         "celsius": convert::f64(datum)?,
    ///         "read_at": datum.event_time().map(|time| time.to_rfc3339()),
    ///     }))
    /// })?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn rows<R: Serialize>(
        self,
        row: impl Fn(&Datum) -> Result<R, BoxError> + Send + Sync + 'static,
    ) -> Result<Sink, SetupError> {
        self.actions(move |datum| Ok(RowAction::write(&row(datum)?)?))
    }

    /// Like [`rows`](Self::rows), for a converter that can also delete a row, or confirm it to the
    /// on-success sink.
    ///
    /// ```
    /// use serde_json::json;
    /// use udsink::sinks::{Postgres, RowAction};
    ///
    /// let table = Postgres::new("postgres://app@db/shop").table("products");
    /// let sink = table.actions(|datum| {
    ///     if datum.value().is_empty() {
    ///         return Ok(RowAction::delete(&json!({"sku": datum.key_path()}))?);
    ///     }
    ///     Ok(RowAction::json(datum.value())?)
    /// })?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn actions(
        self,
        action: impl Fn(&Datum) -> Result<RowAction, BoxError> + Send + Sync + 'static,
    ) -> Result<Sink, SetupError> {
        let database = self.postgres.into_database()?;
        check_rules(&self.name, &self.rules)
            .map_err(|cause| SetupError::new("write to the table", cause))?;
        let writer = Arc::new(Writer::new(database, self.name, self.rules));

        // With no runtime yet, the first call does what the check would have.
        let runtime = Handle::try_current().ok();
        let check = runtime.map(|runtime| runtime.spawn(check(writer.clone())).map(drop).shared());
        let write = {
            let writer = writer.clone();
            tower::service_fn(move |batch| write(writer.clone(), batch))
        };
        let sink = udsink_core::batch_service(action, BoxCloneService::new(write))
            .order_each_batch_by(move || writer.order())
            .chunks(CHUNK_LEN, CHUNK_BYTES)
            .adaptive_concurrency(MAX_CALLS)
            .timeout(CALL_TIMEOUT);
        // A short run should still report what the check finds.
        Ok(sink.on_close(async move || {
            if let Some(check) = check {
                let _ = timeout(Duration::from_secs(1), check).await;
            }
        }))
    }
}

/// A task for each call lets the calls of one batch encode their rows on different threads.
async fn write(writer: Arc<Writer>, batch: Batch<RowAction>) -> Result<Results, BoxError> {
    let task = tokio::spawn(async move { writer.write(&batch).await });
    AbortOnDropHandle::new(task).await?
}

fn check_rules(table: &str, rules: &Rules) -> Result<(), &'static str> {
    if table.trim().is_empty() {
        return Err("its name is empty");
    }
    if rules.key.as_ref().is_some_and(Vec::is_empty) {
        return Err("its key has no columns");
    }
    if rules.keeps_first && rules.version.is_some() {
        return Err("it can keep a row's first version or its newest, but not both");
    }
    Ok(())
}

/// Reports a wrong password, address or table before the first message comes. That is no reason to
/// exit, because the database may only be starting.
async fn check(writer: Arc<Writer>) {
    let error = match timeout(CALL_TIMEOUT, writer.check()).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => describe(&*error),
        Err(_) => "it does not answer".into(),
    };
    tracing::warn!(error, "the database is not ready, so messages will wait");
}
