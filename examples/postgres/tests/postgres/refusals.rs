//! Which errors are the row's fault and which the table's, and what the log says of them.

use udsink_testkit::postgres::Cluster;

use crate::sink::{NO_RETRY, RETRY, Sink, TABLE, order, orders};

const ONE_ORDER: &str = "INSERT INTO orders VALUES ('A-70', 'c1', 100, now());";

fn trigger(when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER t {when} ON orders FOR EACH ROW EXECUTE FUNCTION f();"
    )
}

/// Makes a database for a case, and gives its URL for a role that row security binds.
fn database(cluster: &Cluster, name: &str, sql: &str) -> String {
    cluster.query(&format!("CREATE ROLE {name} LOGIN"));
    cluster.query(&format!("CREATE DATABASE {name}"));
    let grant = format!("GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {name}");
    cluster.query_in(name, &format!("{sql}; {grant}"));
    format!("postgres://{name}@127.0.0.1:{}/{name}", cluster.port)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_alone_is_refused_is_poison() {
    let cluster = Cluster::new();
    let refuse =
        |when, condition, raise| trigger(when, &format!("IF {condition} THEN {raise}; END IF"));
    let alter = |change| format!("ALTER TABLE orders {change}");
    let customers =
        "CREATE TABLE customers (id text PRIMARY KEY); INSERT INTO customers VALUES ('c1');
        ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers";
    let is_blocked = "NEW.customer = 'blocked'";
    let cases = [
        (
            refuse("BEFORE INSERT", is_blocked, "RAISE 'go away'"),
            "go away",
        ),
        (
            refuse("AFTER INSERT", "NEW.id = 'B'", "RAISE 'no %', NEW.id"),
            "no B",
        ),
        (
            refuse(
                "BEFORE INSERT",
                is_blocked,
                "RAISE 'own code' USING ERRCODE = 'U0001'",
            ),
            "own code",
        ),
        (
            refuse("BEFORE INSERT", is_blocked, "ASSERT false"),
            "assertion failed",
        ),
        (alter("ALTER customer TYPE varchar(5)"), "too long"),
        (alter("ALTER cents TYPE smallint"), "out of range"),
        (alter("ADD CHECK (id ~ '^A-[0-9]+$')"), "orders_id_check"),
        (customers.into(), "foreign key"),
        (format!("{customers} INITIALLY DEFERRED"), "foreign key"),
        (
            alter("ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON orders USING (customer = 'c1')"),
            "row-level security",
        ),
    ];
    let bad = order("B", "blocked", 100_000);
    for (index, (rule, reason)) in cases.iter().enumerate() {
        let url = database(
            &cluster,
            &format!("case{index}"),
            &format!("{TABLE} {rule}"),
        );
        let run = Sink::start(&url, NO_RETRY).finish(&(orders(0..1) + &bad + &orders(1..2)));
        assert_eq!(
            run.statuses(),
            ["on_success", "fallback", "on_success"],
            "{rule}"
        );
        let result = run.results[1].to_string();
        assert!(result.contains(reason), "{result}");
        let is_quoted = |text| run.stdout.contains(text);
        assert!(
            !is_quoted("blocked") && !is_quoted(reason),
            "{}",
            run.stdout
        );
        let ids = cluster.query_in(&format!("case{index}"), "SELECT id FROM orders ORDER BY id");
        assert_eq!(ids, "A-0\nA-1", "{rule}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_first_order_ever_can_be_poison() {
    let cluster = Cluster::new();
    let run = Sink::start(&cluster.url(), NO_RETRY).finish(&order("B", "c1", -1));
    assert_eq!(run.statuses(), ["fallback"]);
    assert_eq!(cluster.query("SELECT count(*) FROM orders"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_about_the_table_diverts_nothing_and_quotes_no_row() {
    let cluster = Cluster::new();
    let with_order = |change: &str| format!("{TABLE} {ONE_ORDER} {change}");
    let add = |column| with_order(&format!("ALTER TABLE orders ADD {column}"));
    let cases = [
        (
            add("n smallint GENERATED ALWAYS AS IDENTITY; SELECT setval('orders_n_seq', 32767)"),
            "reached maximum",
        ),
        (
            with_order(&trigger(
                "BEFORE INSERT",
                "RAISE '%', NEW USING ERRCODE = '40001'",
            )),
            "a trigger asked for a retry",
        ),
        (add("number serial"), "permission denied for sequence"),
        (
            with_order("ALTER TABLE orders DROP CONSTRAINT orders_pkey"),
            "no unique",
        ),
    ];
    // Side by side, because the sink tries each for ten seconds.
    let sinks = cases.iter().enumerate().map(|(index, (schema, reason))| {
        let url = database(&cluster, &format!("case{index}"), schema);
        let mut sink = Sink::start(&url, NO_RETRY);
        sink.send(&orders(0..4));
        (sink, schema, reason)
    });
    for (sink, schema, reason) in sinks.collect::<Vec<_>>() {
        let run = sink.finish("");
        assert_eq!(run.statuses(), ["dropped"; 4], "{schema}");
        let error = run.results[0]["error"].to_string();
        assert!(error.contains(reason), "{error}");
        let told = error + &run.stdout;
        assert!(!told.contains("A-"), "{told}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn orders_wait_for_a_late_partition_and_for_a_trigger_to_be_mended() {
    let cluster = Cluster::new();
    let audit = trigger("AFTER INSERT", "INSERT INTO audit (id) VALUES (NEW.id)");
    let cases = [
        (
            TABLE.replace(';', " PARTITION BY RANGE (id)"),
            "(no_partition)",
            "CREATE TABLE rest PARTITION OF orders DEFAULT",
        ),
        (
            format!("{TABLE} CREATE TABLE audit (id text, who text NOT NULL); {audit}"),
            "audit refuses",
            "ALTER TABLE audit ALTER who SET DEFAULT ''",
        ),
    ];
    for (index, (schema, cause, remedy)) in cases.iter().enumerate() {
        let name = format!("case{index}");
        let mut sink = Sink::start(&database(&cluster, &name, schema), NO_RETRY);
        sink.send(&orders(0..4));
        sink.wait_for_log(cause);
        cluster.query_in(&name, remedy);
        let run = sink.finish("");
        assert_eq!(run.statuses(), ["on_success"; 4], "{schema}");
        assert!(!run.stdout.contains("A-"), "{}", run.stdout);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_order_that_lacks_a_required_column_is_poison_until_that_has_a_default() {
    let cluster = Cluster::new();
    cluster.query(&format!(
        "{TABLE} ALTER TABLE orders ADD region text NOT NULL"
    ));
    let mut sink = Sink::start(&cluster.url(), NO_RETRY);
    sink.send(&orders(0..1));
    sink.wait_for_log("missing_value");
    cluster.query("ALTER TABLE orders ALTER region SET DEFAULT ''");
    let run = sink.finish(&orders(1..2));
    assert_eq!(run.statuses(), ["fallback", "on_success"]);
    assert_eq!(cluster.query("SELECT id FROM orders"), "A-1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_constraint_that_refuses_every_row_holds_the_stream_once_the_budget_is_spent() {
    let cluster = Cluster::new();
    cluster.query(&format!(
        "{TABLE} ALTER TABLE orders ADD CONSTRAINT closed CHECK (cents < 0)"
    ));
    let env = [
        ("DATABASE_URL", &*cluster.url()),
        ("UDSINK_DIVERT_LIMIT", "10"),
    ];
    let mut sink = Sink::with_env(&env, RETRY);
    sink.send(&orders(0..1000));
    sink.wait_for_log("UDSINK_DIVERT_LIMIT");
    cluster.query("ALTER TABLE orders DROP CONSTRAINT closed");
    let run = sink.finish("");
    let count = |status| run.statuses().iter().filter(|s| **s == status).count();
    let (stored, diverted) = (count("on_success"), count("fallback"));
    assert_eq!(stored + diverted, 1000);
    assert!((10..200).contains(&diverted), "{diverted}");
    let rows = cluster.query("SELECT count(*) FROM orders");
    assert_eq!(rows, stored.to_string());
    assert!(!run.stdout.contains("A-"), "{}", run.stdout);
}
