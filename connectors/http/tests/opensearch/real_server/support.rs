use serde_json::{Value, json};
use udsink::{Outcomes, Sinker, testing};

/// Sends what has failed again, as the engine does, so that a slow machine fails no test.
pub(super) async fn settle(sink: &(impl Sinker + Send + Sync), specs: Value) -> Outcomes {
    let specs = specs.as_array().unwrap().iter();
    let requests = Vec::from_iter(specs.map(|spec| testing::request(spec.to_string())));
    let mut outcomes = Vec::from_iter(testing::send(sink, requests.clone()).await);
    for _ in 0..10 {
        let failed = Vec::from_iter((0..requests.len()).filter(|&at| outcomes[at].is_failure()));
        let again = testing::send(sink, failed.iter().map(|&at| requests[at].clone())).await;
        for (at, outcome) in failed.into_iter().zip(again) {
            outcomes[at] = outcome;
        }
    }
    outcomes.into()
}

pub(super) fn numbered(index: &str, len: usize) -> Value {
    let spec = |n| json!({"in": index, "id": format!("{n}"), "index": {"name": "Ada"}});
    (0..len).map(spec).collect()
}

#[track_caller]
pub(super) fn assert_held(outcomes: &[udsink::Outcome], words: &str) {
    let errors = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.error()));
    assert_eq!(errors.len(), outcomes.len(), "{outcomes:?}");
    assert!(
        errors.iter().any(|error| error.contains(words)),
        "{errors:?}"
    );
    assert!(
        errors.iter().all(|error| !error.contains("Ada")),
        "{errors:?}"
    );
}
