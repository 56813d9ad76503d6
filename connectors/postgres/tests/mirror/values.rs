//! Each type, from the form in which Debezium sends it to the value that the source had.

use serde_json::{Value, json};
use udsink_testkit::postgres::Cluster;

use crate::support::{PLACEHOLDER, event, mirror, refuse, rows, send, store};

/// A column's type, the event's value, and the source's value in SQL's text form.
fn with_no_schema() -> Vec<(&'static str, Value, &'static str)> {
    let hstore = json!({"a\"b": "c", "d": null});
    vec![
        ("bigint", json!(i64::MIN), "-9223372036854775808"),
        (
            "numeric",
            json!({"scale": 3, "value": "/xcrWvAB"}),
            "-999999999.999",
        ),
        ("numeric(6,2)", json!("12.50"), "12.50"),
        ("numeric", json!("NAN"), "NaN"),
        (
            "real[]",
            json!([0.1, "NaN", "-Infinity", null]),
            "{0.1,NaN,-Infinity,NULL}",
        ),
        ("date", json!(-719_528), "0001-01-01 BC"),
        (
            "date[]",
            json!([7363, -2_147_472_692]),
            "{1990-02-28,infinity}",
        ),
        ("date", json!("1990-02-28Z"), "1990-02-28"),
        ("time(3)", json!(1500), "00:00:01.5"),
        ("time", json!(86_400_000_000_i64), "24:00:00"),
        ("time", json!("02:30:00.000001Z"), "02:30:00.000001"),
        ("timetz", json!("09:00:00.5Z"), "09:00:00.5+00"),
        ("timestamp(3)", json!(-500), "1969-12-31 23:59:59.5"),
        (
            "timestamp",
            json!(9_223_372_036_825_200_000_i64),
            "infinity",
        ),
        (
            "timestamp",
            json!("+10000-01-01T00:00:00.000000"),
            "10000-01-01",
        ),
        (
            "timestamptz",
            json!("1965-05-05T05:05:05.500000Z"),
            "1965-05-05 05:05:05.5+00",
        ),
        (
            "interval",
            json!(-86_490_500_000_i64),
            "-1 day -90.5 seconds",
        ),
        (
            "interval",
            json!("P1Y2M3DT4H5M6.78S"),
            "1 year 2 mons 3 days 04:05:06.78",
        ),
        ("bytea[]", json!(["AP8Q", ""]), r#"{"\\x00ff10","\\x"}"#),
        (
            "text[]",
            json!(["a,\"b\\", "NULL", null]),
            r#"{"a,\"b\\","NULL",NULL}"#,
        ),
        ("json", json!("{\"a\":  1.0}"), "{\"a\":  1.0}"),
        ("jsonb", json!("null"), "null"),
        (
            "jsonb[]",
            json!(["null", "[\"\\n\"]", null]),
            r#"{"null","[\"\\n\"]",NULL}"#,
        ),
        ("hstore", json!(hstore.to_string()), r#""a\"b"=>c, d=>NULL"#),
        ("hstore", hstore, r#""a\"b"=>c, d=>NULL"#),
        ("bit(1)", json!(true), "1"),
        ("bit(4)", json!("BQ=="), "0101"),
        (
            "point",
            json!({"x": 1.5, "y": -2.0, "wkb": "", "srid": null}),
            "(1.5,-2)",
        ),
        ("int4range", json!("[1,5)"), "[1,5)"),
        ("char(4)", json!("ab  "), "ab"),
    ]
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn each_type_is_stored_as_the_source_had_it() {
    let cluster = Cluster::new();
    let mut sql = "CREATE EXTENSION hstore; ALTER ROLE sink SET timezone = 'Asia/Tokyo';
        CREATE TABLE mirrored (id int PRIMARY KEY)"
        .to_owned();
    let mut row = json!({"id": 1});
    let mut literals = Vec::new();
    for (index, (sql_type, value, text)) in with_no_schema().into_iter().enumerate() {
        sql += &format!("; ALTER TABLE mirrored ADD c{index} {sql_type}");
        row[format!("c{index}")] = value;
        literals.push(format!("'{text}'"));
    }
    cluster.query(&format!(
        "{sql}; CREATE TABLE source (LIKE mirrored); INSERT INTO source VALUES (1, {})",
        literals.join(", ")
    ));
    store(&mirror(&cluster.url()), &[event("c", "mirrored", 1, row)]).await;
    assert_eq!(rows(&cluster, "mirrored"), rows(&cluster, "source"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn each_form_of_the_placeholder_keeps_its_value_also_when_the_key_changes() {
    let cluster = Cluster::new();
    cluster.query(
        "CREATE EXTENSION hstore;
        CREATE TABLE large (id int PRIMARY KEY, a text, b bytea, c int[], d uuid[], e hstore,
            f jsonb, g text[], h date[]);
        INSERT INTO large VALUES (1, 'a', '\\x01', '{1}', '{}', 'a=>b', '[1]', '{a}', '{2000-01-01}')",
    );
    let before = rows(&cluster, "large");
    let row = |id: u32| {
        json!({
            "id": id, "a": PLACEHOLDER, "b": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
            "c": PLACEHOLDER.as_bytes(), "d": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
            "e": json!({PLACEHOLDER: PLACEHOLDER}).to_string(), "f": PLACEHOLDER,
            "g": [PLACEHOLDER], "h": PLACEHOLDER.as_bytes(),
        })
    };
    let sink = mirror(&cluster.url());
    store(&sink, &[event("u", "large", 1, row(1))]).await;
    assert_eq!(rows(&cluster, "large"), before);
    store(
        &sink,
        &[
            event("d", "large", 2, row(1)),
            event("c", "large", 2, row(2)),
        ],
    )
    .await;
    assert_eq!(rows(&cluster, "large"), before.replacen("(1,", "(2,", 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn a_value_that_is_ambiguous_or_refused_diverts_only_its_change() {
    let cluster = Cluster::new();
    cluster.query(
        "CREATE TABLE items (id int PRIMARY KEY, total numeric(12, 2), net inet, b bit(10))",
    );
    let sink = mirror(&cluster.url());
    let change = |row| event("c", "items", 1, row);
    let base64 = change(json!({"id": 1, "total": "BOI="}));
    refuse(&sink, &base64, "poison", "schemas.enable=true").await;

    let column =
        json!({"field": "b", "name": "io.debezium.data.Bits", "parameters": {"length": "10"}});
    let schema = json!({"fields": [{"type": "struct", "field": "after", "fields": [column]}]});
    let events = [
        change(json!({"id": 2})),
        change(json!({"id": 3, "net": "nowhere"})),
        change(json!({"id": 1_i64 << 40})),
        change(json!({"id": null})),
        json!({"schema": schema, "payload": change(json!({"id": 4, "b": "Aw=="}))}),
    ];
    let results = send(&sink, &events).await;
    let endings = Vec::from_iter(results.iter().filter_map(|it| it.split(':').next()));
    assert_eq!(
        endings,
        ["ok", "poison", "poison", "poison", "ok"],
        "{results:?}"
    );
    assert_eq!(rows(&cluster, "items"), "(2,,,) (4,,,0000000011)");
    assert_eq!(cluster.query("SELECT count(*) FROM udsink_positions"), "2");
}
