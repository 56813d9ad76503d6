//! A value is stored exactly, or is poison.

use serde_json::json;
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Postgres, RowAction};

use crate::helpers::{cluster, fates, impatient_sink, send, sink, store, table};

const TYPES: &str = r#"
    CREATE EXTENSION citext; CREATE EXTENSION hstore;
    CREATE TYPE "Odd mood" AS ENUM ('sad', 'it''s ok');
    CREATE TYPE pair AS (n int, s varchar(2));
    CREATE DOMAIN code AS varchar(3); CREATE DOMAIN strict_code AS code CHECK (VALUE <> 'no');
    CREATE DOMAIN count AS int; CREATE DOMAIN counts AS count[]; CREATE DOMAIN whole AS numeric(5);
    ALTER ROLE sink SET timezone = 'UTC'"#;

/// Under each type are values in JSON, each with how PostgreSQL prints it, or `!` for poison.
const CASES: &str = include_str!("values.txt");

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_value_is_stored_exactly_or_is_poison() {
    let cluster = cluster(TYPES);
    let mut wrong = Vec::new();
    for (number, case) in CASES.split("\n\n").enumerate() {
        let (declared, lines) = case.split_once('\n').unwrap();
        let name = format!("t{number}");
        cluster.query(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, v {declared})"
        ));
        let lines = Vec::from_iter(lines.lines().map(|line| line.split_once("  ").unwrap()));
        let row = |(id, (json, _))| format!(r#"{{"id":{id},"v":{json}}}"#);
        let rows = Vec::from_iter(lines.iter().copied().enumerate().map(row));

        // The rows are inserted, and then updated from NULL. A row with no field goes with them.
        let sink = sink(Postgres::new(cluster.url()).table(&name));
        for others in [&[][..], &[r#"{"id":-1}"#.to_owned()]] {
            let outcomes = send(&sink, &[&rows, others].concat()).await;
            let stored = cluster.query(&format!("SELECT id, v FROM {name}"));
            for (id, (json, expected)) in lines.iter().enumerate() {
                let prefix = format!("{id}|");
                let value = stored.lines().find_map(|line| line.strip_prefix(&prefix));
                let found = match outcomes[id].response_type() {
                    Success => value.unwrap(),
                    FallBack if value.is_none() => "!",
                    _ => "a failure",
                };
                if found != expected.trim_start() {
                    wrong.push(format!("{declared} {json}: {found} {:?}", outcomes[id]));
                }
            }
            cluster.query(&format!("UPDATE {name} SET v = NULL"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_sessions_zone_and_date_style_change_no_value() {
    let cluster = cluster(
        "CREATE TABLE t (at timestamptz, local timestamp, day date);
        ALTER ROLE sink SET timezone = 'Europe/Rome'; ALTER ROLE sink SET datestyle = 'SQL, DMY'",
    );
    let sink = impatient_sink(table(&cluster));
    let row = r#"{"at":"2025-01-02T03:00:00Z","local":"2025-01-02T03:00:00","day":"2025-01-02"}"#;
    store(&sink, &[row]).await;
    let stored = "02/01/2025 04:00:00 CET|02/01/2025 03:00:00|02/01/2025";
    assert_eq!(cluster.query("TABLE t"), stored);

    // The column may hold local times or UTC.
    let zoned = r#"{"local":"2025-01-02T03:00:00Z"}"#;
    assert_eq!(fates(&sink, &[zoned]).await, ["failed"]);
    assert_eq!(cluster.query("TABLE t"), stored);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_converters_values_are_exact_too() {
    #[derive(serde::Serialize)]
    struct Row {
        big: u128,
        floats: Vec<Option<f64>>,
        bytes: Vec<u8>,
        nested: serde_json::Value,
    }

    let cluster =
        cluster("CREATE TABLE t (big numeric, floats float8[], bytes bytea, nested jsonb)");
    let sink = table(&cluster).rows(|datum| {
        Ok(Row {
            big: u128::MAX,
            floats: vec![None, Some(str::from_utf8(datum.value())?.parse()?)],
            bytes: vec![0, 255],
            nested: json!({"a": [null]}),
        })
    });
    let fates = fates(&sink.unwrap(), &["0.1", "NaN", "-inf"]).await;
    assert_eq!(fates, ["stored", "invalid_value", "invalid_value"]);
    let expected = format!(r#"{}|{{NULL,0.1}}|\x00ff|{{"a": [null]}}"#, u128::MAX);
    assert_eq!(cluster.query("TABLE t"), expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn space_around_a_value_is_no_part_of_it() {
    let cluster = cluster(r#"CREATE TABLE t (id int PRIMARY KEY, "a:" text, j json, n int)"#);
    let rows = [
        r#"{"id":1,"a:":" ,}","j":{ "k" : [1 , {}] },"n":null}"#,
        "\u{feff} {\r\n\t\"id\" : 2 ,\r\n\t\"a:\"\n:\n\" ,}\" , \"n\": null ,\"j\": { \"k\" : [1 , {}] }\r\n}\r\n",
    ];
    store(&table(&cluster).json().unwrap(), &rows).await;
    let stored = cluster.query(r#"SELECT count(*), "a:", j::text, n FROM t GROUP BY 2, 3, 4"#);
    assert_eq!(stored, r#"2| ,}|{ "k" : [1 , {}] }|"#);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_number_that_is_out_of_range_is_poison_at_once() {
    let cluster = cluster("CREATE TABLE t (small smallint, n int, x float8)");
    let rows = [
        r#"{"small":32768}"#,
        r#"{"n":-2147483649}"#,
        r#"{"x":1e309}"#,
    ];
    let fates = fates(&impatient_sink(table(&cluster)), &rows).await;
    assert_eq!(fates, ["invalid_value"; 3]);
}

#[test]
fn a_row_that_is_not_utf8_is_refused() {
    for row in [
        &b"{\"a\":\"\xe9\"}"[..],
        b"{\"\xe9\":1}",
        b"{\"a\":[{\"\xe9\":1}]}",
    ] {
        let error = RowAction::json(row).unwrap_err().to_string();
        assert!(error.contains("not UTF-8"), "{error}");
    }
}
