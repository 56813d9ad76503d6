//! `example-postgres` against a bare client, on a real PostgreSQL: see the example's README.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bench_destinations::{Writer, compare, time_sink};
use serde_json::json;
use tokio_postgres::{Client, NoTls};

const ORDERS: usize = 100_000;
const ROUNDS: usize = 7;
const CONNECTIONS: usize = 4;
const ROWS_PER_STATEMENT: usize = 500;

/// As the example makes it.
const TABLE: &str = "CREATE TABLE orders (
    id text PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL CHECK (cents >= 0),
    event_time timestamptz NOT NULL
)";
const UPSERT: &str = "
    INSERT INTO orders SELECT *, now() FROM unnest($1::text[], $2::text[], $3::bigint[])
    ON CONFLICT (id) DO UPDATE
    SET customer = excluded.customer, cents = excluded.cents, event_time = excluded.event_time
    WHERE excluded.event_time >= orders.event_time";

type Columns = (Vec<String>, Vec<String>, Vec<i64>);

fn order(number: usize) -> (String, String, i64) {
    let id = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let customer = format!("customer-{}", number % 5000);
    (format!("{id:016x}"), customer, number as i64 * 7 % 10_000)
}

async fn connect(url: &str) -> Client {
    let connected = tokio_postgres::connect(url, NoTls).await;
    let (client, connection) = connected.expect("a connection");
    tokio::spawn(connection);
    client
}

/// Sends ready-made arrays to a prepared statement, each in a transaction of its own.
async fn time_bare_client(url: &str, statements: Vec<Columns>) -> Duration {
    let statements = Arc::new(Mutex::new(statements));
    let start = Instant::now();
    let mut connections = tokio::task::JoinSet::new();
    for _ in 0..CONNECTIONS {
        let (url, statements) = (url.to_owned(), statements.clone());
        let next = move || statements.lock().expect("the statements").pop();
        connections.spawn(async move {
            let client = connect(&url).await;
            let upsert = client.prepare(UPSERT).await.expect("the statement");
            while let Some((ids, customers, cents)) = next() {
                let written = client.execute(&upsert, &[&ids, &customers, &cents]).await;
                written.expect("an upsert");
            }
        });
    }
    connections.join_all().await;
    start.elapsed()
}

fn main() {
    let [user, password, port] = ["PGUSER", "PGPASSWORD", "PGPORT"]
        .map(|name| std::env::var(name).expect("run this under pg_virtualenv"));
    let url = format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
    let firsts = (0..ORDERS).step_by(ROWS_PER_STATEMENT);
    let columns = |first| (first..first + ROWS_PER_STATEMENT).map(order).collect();
    let statements: Vec<Columns> = firsts.map(columns).collect();
    let record = |(id, customer, cents)| {
        let value = json!({"id": id, "customer": customer, "cents": cents});
        format!("{}\n", json!({"keys": [id], "value": value}))
    };
    let records = tempfile::NamedTempFile::new().expect("a temporary file");
    let lines = String::from_iter((0..ORDERS).map(order).map(record));
    std::fs::write(&records, lines).expect("the records");

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");
    let client = runtime.block_on(connect(&url));
    let execute = |sql| runtime.block_on(client.execute(sql, &[])).expect(sql);
    let in_a_new_table = |write: &dyn Fn() -> Duration| {
        execute(TABLE);
        let time = write();
        assert_eq!(execute("SELECT FROM orders"), ORDERS as u64);
        execute("DROP TABLE orders");
        time
    };
    let env = [("DATABASE_URL", &*url)];
    let bare = || runtime.block_on(time_bare_client(&url, statements.clone()));
    let sink = || time_sink("example-postgres", &env, "records", records.path());
    let writers: [Writer<'_>; 2] = [("bare client", &bare), ("sink", &sink)];
    compare(ROUNDS, ORDERS, &writers, in_a_new_table);
}
