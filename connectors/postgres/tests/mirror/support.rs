use serde_json::{Value, json};
use udsink::sinks::Postgres;
use udsink::{BoxSinker, ResponseType, testing};
use udsink_testkit::postgres::Cluster;

pub(crate) const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// It hands a message that fails straight back, as it would after holding it.
pub(crate) fn mirror(url: &str) -> BoxSinker {
    Box::new(Postgres::new(url).mirror().unwrap().no_retry())
}

/// The URL of a user who owns the schema `public`, and has no other privilege.
pub(crate) fn plain_user(cluster: &Cluster) -> String {
    cluster.query("CREATE ROLE app LOGIN; ALTER SCHEMA public OWNER TO app");
    cluster.url().replace("sink@", "app@")
}

/// An event with no schema, in a transaction of its own.
pub(crate) fn event(op: &str, table: &str, lsn: u64, row: Value) -> Value {
    let sequence = json!([lsn.to_string(), lsn.to_string()]).to_string();
    let source = json!({"schema": "public", "table": table, "lsn": lsn, "sequence": sequence});
    let side = if op == "d" { "before" } else { "after" };
    json!({"op": op, "source": source, side: row})
}

/// Sends one batch. Each message's result is `ok`, or else `poison: ` or `failed: ` and the reason.
pub(crate) async fn send(sink: &BoxSinker, events: &[Value]) -> Vec<String> {
    let outcomes = testing::send(sink, events.iter().map(Value::to_string)).await;
    let mut results = Vec::new();
    for (index, response_type) in outcomes.types().into_iter().enumerate() {
        let outcome = &outcomes[index];
        let reason = outcome.reason().or(outcome.error()).unwrap_or_default();
        results.push(match response_type {
            ResponseType::Success => "ok".into(),
            ResponseType::FallBack => format!("poison: {reason}"),
            _ => format!("failed: {reason}"),
        });
    }
    results
}

pub(crate) async fn store(sink: &BoxSinker, events: &[Value]) {
    assert_eq!(send(sink, events).await, vec!["ok"; events.len()]);
}

/// Sends an event that must end as `poison` or `failed`, with these words in its reason.
pub(crate) async fn refuse(sink: &BoxSinker, event: &Value, how: &str, words: &str) {
    let result = &send(sink, std::slice::from_ref(event)).await[0];
    assert!(
        result.starts_with(how) && result.contains(words),
        "{result}"
    );
}

/// A table's rows in their text form, sorted and with spaces between them.
pub(crate) fn rows(cluster: &Cluster, table: &str) -> String {
    let all = format!("SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM {table} t");
    cluster.query(&format!("SET timezone = 'UTC'; {all}"))
}
