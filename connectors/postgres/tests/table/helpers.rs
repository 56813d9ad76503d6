use serde_json::Value;
use udsink::sinks::{Postgres, PostgresTable, RowAction};
use udsink::{BoxError, Datum, Outcomes, ResponseType, Sinker, convert, testing};
use udsink_testkit::postgres::Cluster;

pub(crate) fn cluster(sql: &str) -> Cluster {
    let cluster = Cluster::new();
    cluster.query(sql);
    cluster
}

/// The table `t`.
pub(crate) fn table(cluster: &Cluster) -> PostgresTable {
    Postgres::new(cluster.url()).table("t")
}

/// A sink for JSON objects, where a `-` before one asks for a delete.
pub(crate) fn sink(table: PostgresTable) -> impl Sinker + Send + Sync {
    table.actions(action).unwrap()
}

/// Like `sink`, for a batch that is expected to fail.
pub(crate) fn impatient_sink(table: PostgresTable) -> impl Sinker + Send + Sync {
    table.actions(action).unwrap().no_retry()
}

fn action(datum: &Datum) -> Result<RowAction, BoxError> {
    Ok(match datum.value().strip_prefix(b"-") {
        Some(key) => RowAction::delete(&convert::parse_json::<Value>(key)?)?,
        None => RowAction::json(datum.value())?,
    })
}

pub(crate) async fn send(sink: &(impl Sinker + Send + Sync), rows: &[impl AsRef<str>]) -> Outcomes {
    let requests = rows.iter().map(|row| testing::request(row.as_ref()));
    testing::send(sink, requests).await
}

pub(crate) async fn store(sink: &(impl Sinker + Send + Sync), rows: &[impl AsRef<str>]) {
    let outcomes = send(sink, rows).await;
    for (row, outcome) in rows.iter().zip(outcomes) {
        let row = row.as_ref();
        assert_eq!(
            outcome.response_type(),
            ResponseType::Success,
            "{row}: {outcome:?}"
        );
    }
}

/// Each message's kind of poison, or else `stored` or `failed`.
pub(crate) async fn fates(
    sink: &(impl Sinker + Send + Sync),
    rows: &[impl AsRef<str>],
) -> Vec<String> {
    let outcomes = send(sink, rows).await.into_iter();
    let fate = |outcome: udsink::Outcome| match outcome.response_type() {
        ResponseType::Success => "stored".to_owned(),
        ResponseType::FallBack => outcome.reason_kind().unwrap().to_owned(),
        _ => "failed".to_owned(),
    };
    outcomes.map(fate).collect()
}
