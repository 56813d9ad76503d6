//! Tables that are missing, named otherwise, or have triggers and foreign keys.

use serde_json::{Value, json};
use udsink::sinks::Postgres;
use udsink::{BoxSinker, Skip};
use udsink_testkit::postgres::Cluster;

use crate::support::{event, mirror, plain_user, refuse, rows, store};

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn what_the_mirror_lacks_holds_the_stream_until_it_is_added() {
    let cluster = Cluster::new();
    let sink = mirror(&cluster.url());
    let change = event("c", "items", 1, json!({"id": 1, "size": "xl"}));
    for (remedy, sql) in [
        (
            "has no table",
            "CREATE TABLE items (id int) PARTITION BY RANGE (id)",
        ),
        (
            "has no primary key",
            "ALTER TABLE items ADD PRIMARY KEY (id)",
        ),
        (
            "has no column \"size\"",
            "CREATE TYPE size AS ENUM ('s'); ALTER TABLE items ADD size size",
        ),
        ("add the value", "ALTER TYPE size ADD VALUE 'xl'"),
        (
            "add the partition",
            "CREATE TABLE others PARTITION OF items DEFAULT",
        ),
    ] {
        refuse(&sink, &change, "failed", remedy).await;
        cluster.query(sql);
    }
    store(&sink, &[change]).await;

    // A migration that comes first costs no failure.
    cluster.query("ALTER TABLE items ADD born date");
    store(
        &sink,
        &[event("c", "items", 2, json!({"id": 2, "born": 7363}))],
    )
    .await;
    assert_eq!(rows(&cluster, "items"), "(1,xl,) (2,,1990-02-28)");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn names_stay_names_and_can_be_mapped() {
    let cluster = Cluster::new();
    let odd = r#"north."A ""b""; c""#;
    cluster.query(&format!(
        r#"CREATE SCHEMA north; CREATE SCHEMA south;
        CREATE TABLE {odd} ("Order" int PRIMARY KEY); CREATE TABLE south.items (id int PRIMARY KEY)"#
    ));
    let mut change = event("c", r#"A "b"; c"#, 1, json!({"Order": 1}));
    change["source"]["schema"] = "north".into();
    store(&mirror(&cluster.url()), &[change]).await;
    assert_eq!(rows(&cluster, odd), "(1)");

    let sink = Postgres::new(cluster.url()).mirror_to(|change| match change.table() {
        "sessions" => Err(Skip.into()),
        table => Ok(("south".into(), table.into())),
    });
    let sink: BoxSinker = Box::new(sink.unwrap());
    let change = |table| event("c", table, 1, json!({"id": 2}));
    store(&sink, &[change("items"), change("sessions")]).await;
    assert_eq!(rows(&cluster, "south.items"), "(2)");
    refuse(&sink, &change("a\0b"), "poison", "1 to 63 bytes").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn triggers_and_cascades_never_change_the_mirrors_rows() {
    let cluster = Cluster::new();
    let sink = mirror(&plain_user(&cluster));
    cluster.query(
        "SET ROLE app;
        CREATE TABLE shops (id int PRIMARY KEY);
        CREATE TABLE orders (id int PRIMARY KEY,
            shop int REFERENCES shops ON UPDATE CASCADE ON DELETE CASCADE);
        CREATE TABLE lines (id int PRIMARY KEY, parent int REFERENCES orders ON DELETE CASCADE);
        CREATE TABLE stamped (id int PRIMARY KEY, v int);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 0; RETURN NEW; END';
        CREATE TRIGGER stamp BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION stamp()",
    );
    // A snapshot takes the tables in alphabetical order.
    let snapshot = [
        event("r", "lines", 1, json!({"id": 1, "parent": 1})),
        event("r", "orders", 1, json!({"id": 1, "shop": 1})),
        event("r", "shops", 1, json!({"id": 1})),
        event("r", "stamped", 1, json!({"id": 1, "v": 7})),
    ];
    for change in &snapshot {
        refuse(&sink, change, "failed", "GRANT SET ON PARAMETER").await;
    }
    cluster.query("GRANT SET ON PARAMETER session_replication_role TO app");
    store(&sink, &snapshot).await;
    store(&sink, &[event("d", "shops", 2, json!({"id": 1}))]).await;
    store(&sink, &[event("c", "shops", 2, json!({"id": 2}))]).await;
    store(
        &sink,
        &[event("u", "orders", 3, json!({"id": 1, "shop": 2}))],
    )
    .await;
    let tables = ["shops", "orders", "lines", "stamped"];
    let stored = || tables.map(|table| rows(&cluster, table));
    assert_eq!(stored(), ["(2)", "(1,2)", "(1,1)", "(1,7)"]);

    store(
        &sink,
        &tables.map(|table| event("t", table, 4, Value::Null)),
    )
    .await;
    assert_eq!(stored(), [""; 4]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn identities_keep_the_sources_values_and_generated_columns_are_computed() {
    let cluster = Cluster::new();
    cluster.query(
        "CREATE TABLE items (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            serial int GENERATED ALWAYS AS IDENTITY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED)",
    );
    let sink = mirror(&cluster.url());
    let row = |v: u32| json!({"id": 7, "serial": 40, "v": v, "twice": null});
    store(&sink, &[event("c", "items", 1, row(1))]).await;
    store(&sink, &[event("u", "items", 2, row(2))]).await;
    assert_eq!(rows(&cluster, "items"), "(7,40,2,4)");
}
