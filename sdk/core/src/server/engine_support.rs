//! Keeps the sink from relying on what its engine may not support.
//!
//! A sink is told neither the engine's version nor its source. It can see only that engines since
//! 1.8.1 send a retry count, and that Kafka's messages have a header of their own.

use super::settings::Settings;
use crate::outcome::Kind;
use crate::telemetry::{fault::report_fault, warn_throttled};
use crate::{Datum, Outcome};

const FIRST_WITH_RETRY_COUNT: [u64; 3] = [1, 8, 1];
const KAFKA_HEADER: &str = "X-NF-Kafka-TopicName";

const NACK_NOT_ALLOWED: &str = "the handler gave NACK, which some engines and sources lose, so the \
    message fails instead. UDSINK_ALLOW_NACK=true lets it through. That is safe on Numaflow 1.8.2 \
    or later, in a Pipeline, or in a MonoVertex whose source is JetStream, Pulsar, SQS or HTTP";
const NACK_TO_OLD_ENGINE: &str = "the handler gave NACK, but this message has no retry_count, so \
    the engine is older than 1.8.2 and would take that for success: upgrade Numaflow";
const NACK_TO_KAFKA: &str = "the handler gave NACK, but this message is from Kafka, and a MonoVertex \
    would lose it, so it fails instead, whatever UDSINK_ALLOW_NACK says";

/// The failure for each message of a batch whose engine is known to be under the minimum version.
pub(super) fn refuse_old_engine(settings: &Settings, batch: &[Datum]) -> Option<Outcome> {
    let is_too_old = batch.first()?.retry_count().is_none()
        && settings.minimum_release()? >= FIRST_WITH_RETRY_COUNT;
    if !is_too_old {
        return None;
    }
    let text = format!(
        "this sink needs Numaflow {} or later, but the engine sends no retry_count, so it is older \
         than 1.8.1: upgrade Numaflow",
        settings.minimum_numaflow_version
    );
    warn_throttled!("{text}");
    report_fault("Numaflow is too old", "every message fails", &text);
    Some(Outcome::failure(text))
}

/// Turns a nack into a failure, unless it is allowed and not known to lose the message.
pub(super) fn check_nack(settings: &Settings, datum: &Datum, outcome: &mut Outcome) {
    let text = match outcome.0 {
        Kind::Nack(_) if datum.retry_count().is_none() => NACK_TO_OLD_ENGINE,
        Kind::Nack(_) if settings.is_mono_vertex && is_from_kafka(datum) => NACK_TO_KAFKA,
        Kind::Nack(_) if !settings.allows_nack => NACK_NOT_ALLOWED,
        _ => return,
    };
    warn_throttled!("{text}");
    *outcome = Outcome::failure(text);
}

fn is_from_kafka(datum: &Datum) -> bool {
    let mut headers = datum.headers();
    headers.any(|(name, _)| name.eq_ignore_ascii_case(KAFKA_HEADER))
}
