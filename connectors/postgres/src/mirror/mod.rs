//! Keeps tables equal to those of a source database, from its change events.

mod carried;
mod cells;
mod fault;
mod positions;
mod record;
mod table;
mod transaction;
mod writer;

use std::sync::Arc;

use tower::util::BoxCloneService;
use udsink_cdc::Change;
use udsink_core::adapter::BatchSink;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Datum, Poison};

pub use self::writer::MirroredChange;
use self::writer::{Results, Writer};
use crate::Postgres;
use crate::builder::{CALL_TIMEOUT, CHUNK_BYTES};

/// Calls go one at a time, so each takes a whole batch of the engine's.
const CHUNK_LEN: usize = 1000;

type Sink = BatchSink<MirroredChange, BoxCloneService<Batch<MirroredChange>, Results, BoxError>>;

impl Postgres {
    /// Makes a sink that applies the events of Debezium's PostgreSQL connector, each to the table
    /// of the same schema and name. It needs the feature `mirror`.
    ///
    /// ```no_run
    /// use udsink::{BoxError, Server, sinks::Postgres};
    ///
    /// #[tokio::main]
    /// async fn main() -> Result<(), BoxError> {
    ///     let sink = Postgres::from_env("DATABASE_URL").mirror()?;
    ///     Server::new(sink).start().await
    /// }
    /// ```
    ///
    /// You make the tables, with the source's primary keys. While a table or a column is missing,
    /// the stream waits. The tables end as the source's did, also after a redelivery or a replay,
    /// because each row's position is kept in the table `udsink_positions`, which the sink creates.
    ///
    /// Like PostgreSQL's own replication, it fires no triggers and checks no foreign keys, if its
    /// user may set `session_replication_role`.
    ///
    /// Beyond those of [the decoder](udsink_cdc::change()), these changes are poison:
    ///
    /// | Kind | Cause |
    /// |---|---|
    /// | `ambiguous_value` | A value has several readings. The reason names the setting that ends this |
    /// | `unavailable_value` | The event lacks an unchanged large value, and the row is not there |
    /// | `unclear_order` | The event's position does not tell whether it is newer than the row |
    /// | `invalid_value`, `constraint` | The table refuses the row |
    ///
    /// Changes are written in the order sent, so do not replace the sink's `order_by`.
    pub fn mirror(self) -> Result<Sink, SetupError> {
        self.mirror_to(|change| Ok((change.schema().into(), change.table().into())))
    }

    /// Like [`mirror`](Self::mirror), where `table` gives the schema and the name of each change's
    /// table, with no quotes. It can [`Skip`](udsink_core::Skip) a change.
    ///
    /// Give each source table its own, since a truncate empties it.
    ///
    /// ```
    /// use udsink::{Skip, sinks::Postgres};
    ///
    /// let sink = Postgres::new("postgres://app@db/reports").mirror_to(|change| {
    ///     if change.table() == "sessions" {
    ///         return Err(Skip.into());
    ///     }
    ///     Ok(("shop".into(), change.table().into()))
    /// })?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn mirror_to(
        self,
        table: impl Fn(&Change) -> Result<(String, String), BoxError> + Send + Sync + 'static,
    ) -> Result<Sink, SetupError> {
        let writer = Arc::new(Writer::new(self.into_database()?));
        let convert = move |datum: &Datum| -> Result<MirroredChange, BoxError> {
            let change = udsink_cdc::change(datum)?;
            let (schema, name) = table(&change)?;
            let table = qualify(&schema, &name)?;
            Ok(MirroredChange { table, change })
        };
        let write = tower::service_fn(move |batch: Batch<MirroredChange>| {
            let writer = writer.clone();
            async move { writer.write(&batch).await }
        });
        Ok(
            udsink_core::batch_service(convert, BoxCloneService::new(write))
                // Constraints relate rows and tables, so no change may overtake another.
                .order_by(|_| Some(()))
                .chunks(CHUNK_LEN, CHUNK_BYTES)
                .timeout(CALL_TIMEOUT),
        )
    }
}

/// The name goes to the server as a parameter, to be looked up.
fn qualify(schema: &str, table: &str) -> Result<String, Poison> {
    /// PostgreSQL would cut a longer name, and so might find another table.
    const MAX_LEN: usize = 63;

    let mut name = String::with_capacity(schema.len() + table.len() + 6);
    for (separator, part) in [("\"", schema), (".\"", table)] {
        if part.is_empty() || part.len() > MAX_LEN || part.contains('\0') {
            let text = "no table or schema can have this name: it must have 1 to 63 bytes";
            return Err(Poison::new(text).kind("table_name"));
        }
        name.push_str(separator);
        name.push_str(&part.replace('"', "\"\""));
        name.push('"');
    }
    Ok(name)
}
