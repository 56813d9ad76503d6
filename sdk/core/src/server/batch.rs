//! Calls the sinker on one batch, and turns its outcomes into results that the engine can take.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};
use tonic::Status;

use super::reasons::StreamReasons;
use super::settings::Settings;
use super::shared::Shared;
use super::{crash, engine_support, results};
use crate::outcome::{Kind, enforce_role};
use crate::telemetry::{self, spans::TRACER, warn_throttled};
use crate::{Context, Datum, Outcome, sinker};

/// Returns the frames that answer the batch. The error is the report of a panic.
pub(super) async fn answer(
    shared: &Shared,
    context: &Context,
    reasons: &mut StreamReasons,
    mut batch: Vec<Datum>,
) -> Result<Bytes, Status> {
    let settings = &shared.settings;
    let start = Instant::now();
    let mut spans = TRACER.get().map(|tracer| tracer.start(&batch));
    StreamReasons::attach(settings, &mut batch);
    let batch = Arc::new(batch);

    let mut outcomes = match engine_support::refuse_old_engine(settings, &batch) {
        Some(failure) => vec![failure; batch.len()],
        None => crash::guard(shared, sinker::call(&*shared.sinker, context, &batch)).await?,
    };
    correct(settings, &batch, &mut outcomes);

    let results: Vec<_> = batch.iter().map(Datum::id_bytes).zip(outcomes).collect();
    if let Some(spans) = &mut spans {
        spans.end(&results);
    }
    let retries = batch.iter().filter(|datum| datum.retry_count() > Some(0));
    telemetry::count("udsink_retries_total", &[], retries.count());
    telemetry::sample("udsink_batch_size", batch.len() as f64);
    let seconds = start.elapsed().as_secs_f64();
    telemetry::sample("udsink_batch_duration_seconds", seconds);

    let (frames, refused) = results::encode(results, settings.limits.message_size);
    // Nobody will read these results, and their reasons would replace those of the redelivery.
    if !context.is_lost() {
        reasons.record(shared, &batch, &refused);
    }
    Ok(frames)
}

/// Replaces the outcomes that would stop the engine, or make it lose a message.
fn correct(settings: &Settings, batch: &[Datum], outcomes: &mut [Outcome]) {
    if outcomes.iter().all(|it| matches!(it.0, Kind::Success)) {
        return;
    }
    for (outcome, datum) in outcomes.iter_mut().zip(batch) {
        enforce_role(outcome, settings.role);
        engine_support::check_nack(settings, datum, outcome);
    }
    merge_repeats(batch, outcomes);
}

/// Gives requests that share an id their merged outcome, since the engine cannot tell their results
/// apart.
fn merge_repeats(batch: &[Datum], outcomes: &mut [Outcome]) {
    let mut firsts = HashMap::with_capacity(batch.len());
    let mut repeats = Vec::new();
    for (index, datum) in batch.iter().enumerate() {
        let first = *firsts.entry(datum.id_bytes()).or_insert(index);
        if first != index {
            let outcome = std::mem::take(&mut outcomes[index]);
            outcomes[first].merge(outcome);
            repeats.push((index, first));
        }
    }
    for &(index, first) in &repeats {
        outcomes[index] = outcomes[first].clone();
    }
    if !repeats.is_empty() {
        warn_throttled!(
            repeats = repeats.len(),
            "requests of one batch shared an id, and so share an outcome"
        );
    }
}
