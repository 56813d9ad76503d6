//! Large values, constraints, and the table of positions.

use serde_json::{Value, json};
use udsink::testing;
use udsink_testkit::postgres::Cluster;

use crate::support::{PLACEHOLDER, event, mirror, refuse, rows, store};

const NOTES: &str = "CREATE TABLE notes (id int PRIMARY KEY, v int, note text NOT NULL)";

fn note(op: &str, lsn: u64, id: u32, note: &str) -> Value {
    event(op, "notes", lsn, json!({"id": id, "v": lsn, "note": note}))
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn a_change_that_lacks_a_value_and_its_row_is_poison_until_a_replay_in_order() {
    let cluster = Cluster::new();
    cluster.query(NOTES);
    let sink = mirror(&cluster.url());
    let update = note("u", 30, 1, PLACEHOLDER);
    refuse(&sink, &update, "poison", "replay the row's events in order").await;
    assert_eq!(rows(&cluster, "notes"), "");
    store(&sink, &[note("c", 10, 1, "first"), update]).await;
    assert_eq!(rows(&cluster, "notes"), "(1,30,first)");

    // This one was missed. It is outdated, except for its large value.
    store(
        &sink,
        &[note("u", 20, 1, "second"), note("c", 10, 1, "first")],
    )
    .await;
    assert_eq!(rows(&cluster, "notes"), "(1,30,second)");

    // A row that was copied in by other means has no position, but has its value.
    cluster.query("INSERT INTO notes VALUES (2, 0, 'copied')");
    store(&sink, &[note("u", 40, 2, PLACEHOLDER)]).await;
    assert_eq!(rows(&cluster, "notes"), "(1,30,second) (2,40,copied)");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn a_changed_keys_halves_may_be_far_apart_if_the_delete_has_its_header() {
    let cluster = Cluster::new();
    cluster.query(NOTES);
    let sink = mirror(&cluster.url());
    let request = |event: Value| testing::request(event.to_string());
    let first_partition = [
        request(note("c", 10, 1, "long")),
        request(note("d", 20, 1, "")).header("__debezium.newkey", r#"{"id":2}"#),
        request(note("c", 30, 3, "")),
        request(note("d", 40, 3, "")),
    ];
    testing::send(&sink, first_partition).await;
    store(&sink, &[note("c", 20, 2, PLACEHOLDER)]).await;
    assert_eq!(rows(&cluster, "notes"), "(2,20,long)");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn a_late_truncate_from_an_earlier_stream_spares_a_later_snapshots_rows() {
    let cluster = Cluster::new();
    cluster.query(NOTES);
    let first_of_stream = |op, lsn: u64, id| {
        let mut event = note(op, lsn, id, "a");
        event["source"]["sequence"] = format!(r#"[null,"{lsn}"]"#).into();
        event["source"]["ts_ms"] = (lsn * 3_600_000).into();
        event
    };
    let events = [("r", 1, 1), ("r", 3, 2), ("t", 2, 0)];
    let events = events.map(|(op, lsn, id)| first_of_stream(op, lsn, id));
    store(&mirror(&cluster.url()), &events).await;
    assert_eq!(rows(&cluster, "notes"), "(2,3,a)");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn rows_can_swap_a_unique_value() {
    let cluster = Cluster::new();
    cluster.query(&format!("{NOTES}; CREATE UNIQUE INDEX ON notes (note)"));
    let steps = [(1, "a"), (2, "b"), (1, "spare"), (2, "a"), (1, "b")];
    let steps = (1..)
        .zip(steps)
        .map(|(lsn, (id, text))| note("u", lsn, id, text));
    let events = Vec::from_iter(steps);
    let sink = mirror(&udsink_testkit::postgres::url(cluster.pgbouncer()));
    store(&sink, &events).await;
    store(&sink, &events).await;
    assert_eq!(rows(&cluster, "notes"), "(1,5,b) (2,4,a)");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn positions_of_format_1_are_read_and_written_and_a_later_format_holds_the_stream() {
    let cluster = Cluster::new();
    cluster.query(
        r#"ALTER ROLE sink SET timezone = 'Asia/Tokyo';
        CREATE TABLE log (at timestamptz, name text, note text, PRIMARY KEY (name, at));
        INSERT INTO log VALUES ('2026-01-01Z', 'a b', 'old');
        CREATE TABLE udsink_positions (
            relation regclass NOT NULL, format smallint NOT NULL, position bigint NOT NULL,
            written timestamptz NOT NULL DEFAULT now(), key text COLLATE "C" NOT NULL,
            history text NOT NULL, kept text, PRIMARY KEY (relation, key)
        );
        INSERT INTO udsink_positions (relation, format, position, key, history, kept) VALUES
            ('log', 1, 10, '', '{"now":["d",10,10,null]}', NULL),
            ('log', 1, 50, '("2026-01-01 00:00:00+00","a b")', '{"now":["w",50,50,null]}',
                '{"note":{"now":["w",30,30,null]}}')"#,
    );
    let change = |lsn, name, note| {
        let row = json!({"at": "2026-01-01T00:00:00Z", "name": name, "note": note});
        event("u", "log", lsn, row)
    };
    let sink = mirror(&cluster.url());
    let old = [
        change(5, "truncated", ""),
        change(40, "a b", "new"),
        change(20, "a b", "older"),
    ];
    store(&sink, &old).await;
    assert_eq!(
        rows(&cluster, "log"),
        r#"("2026-01-01 00:00:00+00","a b",new)"#
    );

    store(&sink, &[change(60, "a b", PLACEHOLDER)]).await;
    let saved = "SELECT format, position, key, history, kept FROM udsink_positions WHERE key <> ''";
    let expected = r#"1|60|("2026-01-01 00:00:00+00","a b")|{"now":["w",60,60,null]}|{"note":{"now":["w",40,40,null]}}"#;
    assert_eq!(cluster.query(saved), expected);

    cluster.query("UPDATE udsink_positions SET format = 2");
    refuse(&sink, &change(70, "a b", ""), "failed", "has the format 2").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn a_restored_source_is_mirrored_again_once_its_positions_are_pruned() {
    let cluster = Cluster::new();
    cluster.query(NOTES);
    let sink = mirror(&cluster.url());
    store(
        &sink,
        &[note("c", 900, 1, "before"), note("u", 8, 1, "after")],
    )
    .await;
    assert_eq!(rows(&cluster, "notes"), "(1,900,before)");
    cluster.query("TRUNCATE udsink_positions");
    store(&sink, &[note("u", 8, 1, "after")]).await;
    assert_eq!(rows(&cluster, "notes"), "(1,8,after)");

    store(
        &sink,
        &[event("t", "notes", 9, Value::Null), note("u", 8, 2, "old")],
    )
    .await;
    assert_eq!(rows(&cluster, "notes"), "");
}
