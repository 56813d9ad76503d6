//! `example-table` against a bare client and two peers' ways of writing, on a real PostgreSQL.
//!
//! Run it under `pg_virtualenv -t -o fsync=on`. The arguments name the loads, and with none it runs
//! them all. `ROUNDS` sets the number of rounds.

mod clients;
mod loads;

use std::cell::OnceCell;
use std::time::Duration;

use bench_destinations::{Writer, compare, time_sink_in_batches};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::clients::{Clients, RECORDS, ROWS_PER_BATCH, connect};
use crate::loads::Load;

fn main() {
    let [user, password, port] = ["PGUSER", "PGPASSWORD", "PGPORT"]
        .map(|name| std::env::var(name).expect("run this under pg_virtualenv"));
    let url = format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
    let rounds = std::env::var("ROUNDS").map_or(5, |rounds| rounds.parse().expect("a number"));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");

    let mut loads = loads::all();
    let names = Vec::from_iter(std::env::args().skip(1));
    for name in &names {
        assert!(
            loads.iter().any(|load| load.name == name),
            "there is no load {name}"
        );
    }
    loads.retain(|load| names.is_empty() || names.iter().any(|name| name == load.name));
    for load in loads {
        println!("\n{}: {} messages", load.name, load.messages);
        measure(&runtime, &url, &load, rounds);
    }
}

fn measure(runtime: &Runtime, url: &str, load: &Load, rounds: usize) {
    let client = runtime.block_on(connect(url));
    let execute = |sql: &str| runtime.block_on(client.batch_execute(sql)).expect(sql);
    let create = format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({})", load.columns);
    execute(&create);

    let messages = texts(load.messages, load.message);
    let input = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&input, messages.join("\n")).expect("the messages");
    let clients = runtime.block_on(Clients::new(url, batches(&messages)));
    let before = load.before.map(|row| batches(&texts(load.messages, row)));

    let first_result = OnceCell::new();
    let in_a_new_table = |write: &dyn Fn() -> Duration| {
        execute(&create);
        let fill = format!("INSERT INTO t SELECT * FROM {RECORDS}");
        for batch in before.iter().flatten() {
            runtime
                .block_on(client.execute(&fill, &[batch]))
                .expect("the old rows");
        }
        // No writer pays for the last one's pages, and the WAL's files are reused as in daily work.
        execute("CHECKPOINT");
        let time = write();
        // Every writer must leave the same rows.
        let summary = "SELECT count(*), sum(hashtext(t::text)) FROM t";
        let summary = runtime
            .block_on(client.query_one(summary, &[]))
            .expect(summary);
        assert_eq!(summary.get::<_, i64>(0), load.messages as i64);
        let hash: i64 = summary.get(1);
        assert_eq!(hash, *first_result.get_or_init(|| hash));
        time
    };
    let env = [("DATABASE_URL", url), ("TABLE", "t")];
    let sink = |len| time_sink_in_batches("example-table", &env, "lines", input.path(), len);
    let writers: [Writer<'_>; 7] = [
        ("bare client", &|| runtime.block_on(clients.bare())),
        ("psql", &|| clients.psql()),
        ("bare, in step", &|| runtime.block_on(clients.in_step())),
        ("sink", &|| sink(500)),
        ("sink, batches of 5,000", &|| sink(5000)),
        ("row by row", &|| runtime.block_on(clients.row_by_row())),
        ("recordset", &|| runtime.block_on(clients.recordset())),
    ];
    compare(rounds, load.messages, &writers, in_a_new_table);
}

fn texts(count: usize, row: fn(usize) -> Value) -> Vec<String> {
    (0..count).map(|number| row(number).to_string()).collect()
}

fn batches(rows: &[String]) -> Vec<String> {
    let array = |rows: &[String]| format!("[{}]", rows.join(","));
    rows.chunks(ROWS_PER_BATCH).map(array).collect()
}
