//! The clients that the sink is compared with. Each has its parameters ready before its clock starts.

use std::error::Error;
use std::io::Write;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use futures_util::future::join_all;
use tempfile::NamedTempFile;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, NoTls, Row};

const CONNECTIONS: usize = 4;
pub(crate) const ROWS_PER_BATCH: usize = 500;
pub(crate) const RECORDS: &str = "json_populate_recordset(NULL::t, $1::text::json)";

type BoxError = Box<dyn Error + Send + Sync>;

/// A value of any type in PostgreSQL's binary format, which is the quickest for it to read.
#[derive(Debug)]
struct Binary(Vec<u8>);

type Parameters = Vec<Option<Binary>>;

pub(crate) struct Clients {
    url: String,
    columns: Vec<(String, Type)>,
    /// For each batch: a JSON array, an array for each column, and each row's values.
    json: Vec<Parameters>,
    arrays: Vec<Parameters>,
    rows: Vec<Vec<Parameters>>,
    /// Like `arrays`, for each half of a batch.
    halves: Vec<Parameters>,
    /// For each connection, its share of the batches as SQL.
    scripts: [NamedTempFile; CONNECTIONS],
}

impl Clients {
    /// Has the server convert the batches, which are JSON arrays of rows of the table `t`.
    pub(crate) async fn new(url: &str, batches: Vec<String>) -> Self {
        let client = connect(url).await;
        let table = client.prepare("TABLE t").await.expect("the table");
        let columns = table.columns().iter();
        let mut clients = Self {
            url: url.into(),
            columns: Vec::from_iter(columns.map(|it| (it.name().into(), it.type_().clone()))),
            json: Vec::new(),
            arrays: Vec::new(),
            rows: Vec::new(),
            halves: Vec::new(),
            scripts: std::array::from_fn(|_| NamedTempFile::new().expect("a temporary file")),
        };
        let arrays = clients.list(|_, name, _| format!("array_agg({name})"));
        let halves = format!(
            "SELECT {arrays} FROM {RECORDS} WITH ORDINALITY GROUP BY ordinality > {}",
            ROWS_PER_BATCH / 2
        );
        let arrays = format!("SELECT {arrays} FROM {RECORDS}");
        let rows = format!("SELECT * FROM {RECORDS}");
        let values = |row: &Row| Vec::from_iter((0..row.len()).map(|index| row.get(index)));
        let literals = clients.list(|_, name, _| format!("quote_nullable({name})"));
        let literals = format!(
            "SELECT string_agg('(' || concat_ws(',', {literals}) || ')', ',') FROM {RECORDS}"
        );
        for (index, batch) in batches.into_iter().enumerate() {
            let found = client.query_one(&literals, &[&batch]).await.expect("SQL");
            let upsert = clients.upsert(&format!("VALUES {}", found.get::<_, &str>(0)));
            writeln!(clients.scripts[index % CONNECTIONS], "{upsert};").expect("a script");
            let found = client.query_one(&arrays, &[&batch]).await.expect("arrays");
            clients.arrays.push(values(&found));
            let found = client.query(&halves, &[&batch]).await.expect("halves");
            clients.halves.extend(found.iter().map(values));
            let found = client.query(&rows, &[&batch]).await.expect("rows");
            clients.rows.push(found.iter().map(values).collect());
            clients.json.push(vec![Some(Binary(batch.into()))]);
        }
        clients
    }

    /// Four connections send arrays to a prepared statement, each in a transaction of its own.
    pub(crate) async fn bare(&self) -> Duration {
        self.in_parallel(&self.unnest(), &self.arrays).await
    }

    /// The same statements at the pace of the engine, which sends a batch only when the last one is
    /// stored: two connections write its halves, and wait for each other.
    pub(crate) async fn in_step(&self) -> Duration {
        let upsert = self.upsert(&self.unnest());
        let start = Instant::now();
        let open = async |_| {
            let client = connect(&self.url).await;
            let upsert = client.prepare(&upsert).await.expect("the statement");
            (client, upsert)
        };
        let connections = join_all((0..2).map(open)).await;
        for halves in self.halves.chunks(2) {
            let pairs = connections.iter().zip(halves);
            let writes = pairs.map(|((client, upsert), half)| client.execute_raw(upsert, half));
            for written in join_all(writes).await {
                written.expect("an upsert");
            }
        }
        start.elapsed()
    }

    /// Four psql processes send statements that have their values in the text.
    pub(crate) fn psql(&self) -> Duration {
        let start = Instant::now();
        let processes = self.scripts.each_ref().map(|script| {
            let mut psql = Command::new("psql");
            psql.args(["-Xq", &self.url, "-f"]).arg(script.path());
            psql.spawn().expect("psql")
        });
        for mut psql in processes {
            assert!(psql.wait().expect("psql").success());
        }
        start.elapsed()
    }

    /// Much as Vector does: a JSON array for each batch, on a pool of connections.
    pub(crate) async fn recordset(&self) -> Duration {
        self.in_parallel(&format!("SELECT * FROM {RECORDS}"), &self.json)
            .await
    }

    /// As a task of Kafka Connect's JDBC sink does: a prepared statement for each row, sent without
    /// waiting for the last one's answer, and a commit for each batch.
    pub(crate) async fn row_by_row(&self) -> Duration {
        let start = Instant::now();
        let client = connect(&self.url).await;
        let values = self.list(|number, _, _| format!("${number}"));
        let upsert = self.upsert(&format!("VALUES ({values})"));
        let upsert = client.prepare(&upsert).await.expect("the statement");
        for batch in &self.rows {
            client.batch_execute("BEGIN").await.expect("a transaction");
            let writes = batch.iter().map(|row| client.execute_raw(&upsert, row));
            for written in join_all(writes).await {
                written.expect("an upsert");
            }
            client.batch_execute("COMMIT").await.expect("a commit");
        }
        start.elapsed()
    }

    async fn in_parallel(&self, source: &str, batches: &[Parameters]) -> Duration {
        let upsert = self.upsert(source);
        let batches = Mutex::new(batches.iter());
        let next = || batches.lock().expect("the batches").next();
        let start = Instant::now();
        let write = async |_| {
            let client = connect(&self.url).await;
            let upsert = client.prepare(&upsert).await.expect("the statement");
            while let Some(batch) = next() {
                client.execute_raw(&upsert, batch).await.expect("an upsert");
            }
        };
        join_all((0..CONNECTIONS).map(write)).await;
        start.elapsed()
    }

    fn unnest(&self) -> String {
        let arrays = self.list(|number, _, ty| format!("unnest(${number}::{ty}[])"));
        format!("SELECT {arrays}")
    }

    fn upsert(&self, source: &str) -> String {
        let others = self.columns.iter().filter(|(name, _)| name != "id");
        let set = Vec::from_iter(others.map(|(name, _)| format!("{name} = excluded.{name}")));
        format!(
            "INSERT INTO t {source} ON CONFLICT (id) DO UPDATE SET {}",
            set.join(", ")
        )
    }

    /// `item` gets each column's number, name and type.
    fn list(&self, item: impl Fn(usize, &str, &Type) -> String) -> String {
        let columns = self.columns.iter().enumerate();
        Vec::from_iter(columns.map(|(index, (name, ty))| item(index + 1, name, ty))).join(", ")
    }
}

pub(crate) async fn connect(url: &str) -> Client {
    let connected = tokio_postgres::connect(url, NoTls).await;
    let (client, connection) = connected.expect("a connection");
    tokio::spawn(connection);
    client
}

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(raw.into()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
