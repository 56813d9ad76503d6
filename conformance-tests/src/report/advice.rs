use udsink_proto::sink::v1::Status;

use crate::{plain::plain, probe::StatusCounts};

const NEEDS: [(Status, &str); 4] = [
    (
        Status::Fallback,
        "a fallback sink (`sink.fallback`), or the engine stops",
    ),
    (
        Status::OnSuccess,
        "an on-success sink (`sink.onSuccess`, Numaflow 1.8.0), or the engine stops",
    ),
    (
        Status::Serve,
        "a serving store (a ServingPipeline, Numaflow 1.5), or the engine stops",
    ),
    (
        Status::Nack,
        "Numaflow 1.8.2 or later and a source that redelivers, or those messages are lost: \
         a MonoVertex on a Kafka, NATS or generator source ignores a NACK. A udsink sink also needs \
         UDSINK_ALLOW_NACK=true, which this check sets",
    ),
];

/// What follows for the manifest from the statuses of the primary sink.
pub(crate) fn advice(statuses: &StatusCounts) -> Vec<String> {
    let all: usize = statuses.counts.values().sum();
    if all == 0 {
        return Vec::new();
    }
    let count = |status: Status| {
        statuses
            .counts
            .get(&status.into())
            .copied()
            .unwrap_or_default()
    };
    let share = |status: Status| {
        format!(
            "{} for {} of {all} messages",
            status.as_str_name(),
            count(status)
        )
    };
    let mut lines: Vec<String> = (NEEDS.into_iter())
        .filter(|&(status, _)| count(status) > 0)
        .map(|(status, need)| format!("{}: the manifest needs {need}.", share(status)))
        .collect();
    if lines.is_empty() {
        lines.push(
            "No FALLBACK, ON_SUCCESS or SERVE was seen: for these payloads the manifest needs no \
             other sink."
                .to_owned(),
        );
    }
    if count(Status::Failure) > 0 {
        let first = statuses
            .first_error
            .as_ref()
            .map(|text| format!(" The first error: {}", plain(text)));
        lines.push(format!(
            "{}: give the `retryStrategy` a `backoff`, or the engine retries 1 ms apart and then \
             exits. Keep its `cap` to 10s, since a stop waits for it.{}",
            share(Status::Failure),
            first.unwrap_or_default()
        ));
    }
    if count(Status::Failure) + count(Status::Fallback) + count(Status::Nack) == all {
        let remedy =
            "give the sink payloads that it takes with --input, and a destination that is up";
        lines.push(format!(
            "No message was stored, so that path is untested: {remedy}."
        ));
    }
    lines
}
