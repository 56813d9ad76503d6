//! A batch's way into the store, and its answer.

use std::sync::Arc;

use udsink_core::connector::{self, describe, warn_throttled};
use udsink_core::convert::Boxed;
use udsink_core::{Batch, BoxError, BoxSinker, Context, Datum, Datums, Outcome, Outcomes, Poison};

use super::rule::{Kind, Late};
use super::store::{Admission, Arrival, Key, Store};
use super::{clock::Millis, clock::date, error::Error};

const AT_CAP: &str = "the store of windows is at its disk cap";
const LATE: &str = "the message is late: the watermark has closed the period of its event time";

/// The sinker that takes batches into the store.
pub(super) fn sinker<T: 'static>(store: &Arc<Store>, convert: Arc<Boxed<T>>) -> BoxSinker {
    let check = {
        let store = store.clone();
        move |datum: &Datum| {
            convert(datum)?;
            time_and_key(&store, datum)
        }
    };
    let handler = {
        let store = store.clone();
        async move |batch| answer(&store, batch).await
    };
    let sinker = udsink_core::batch(check, handler)
        .name("windowed")
        .on_poison(store.options.on_poison)
        // At the disk cap, a batch waits for as long as a delivery takes.
        .no_timeout()
        // `admit` itself waits for room, and a store that is stopped or damaged never recovers.
        .no_retry();
    Box::new(sinker)
}

/// Takes a batch in through `intake`, and then applies its watermarks.
///
/// They wait until all of the batch is settled, because `intake` may store a retried batch in parts.
/// One part's watermark would make the others late.
pub(super) async fn take_in(store: &Arc<Store>, intake: &BoxSinker, datums: Datums) -> Outcomes {
    let mut watermarks = Vec::new();
    if matches!(store.window.kind, Kind::EventTime(_)) {
        let times = datums.iter().filter_map(Datum::watermark);
        watermarks.extend(times.map(|time| time.timestamp_millis()));
    }
    let outcomes = intake.sink_datums(datums).await;
    if watermarks.is_empty() || outcomes.iter().any(Outcome::is_failure) {
        return outcomes;
    }
    match store.add(move |tx| tx.follow_watermarks(&watermarks)).await {
        Ok(None) => {}
        Ok(Some(ignored)) => warn_throttled!(
            watermark = %date(ignored),
            "a watermark is ignored, as it is further ahead of the clock than `max_watermark_lead`"
        ),
        // The messages are stored, and a later watermark or the idle time-out closes their windows.
        Err(error) => warn_throttled!(error = describe(&error), "a watermark cannot be stored"),
    }
    store.work.notify_one();
    outcomes
}

fn time_and_key(store: &Store, datum: &Datum) -> Result<(Millis, Key), BoxError> {
    let event = datum.event_time();
    if event.is_none() && matches!(store.window.kind, Kind::EventTime(_)) {
        let error = Poison::new("the message has no event time").kind("no_event_time");
        return Err(error.into());
    }
    // An absent time is stored as the millisecond before 1970.
    let event = event.map_or(-1, |time| time.timestamp_millis());
    let identify = store.options.identity.as_ref();
    let key = match identify.and_then(|identify| identify.of(datum)) {
        Some(identity) => Key::of_identity(&identity),
        None => Key::of_datum(datum, event),
    };
    Ok((event, key))
}

async fn answer(store: &Arc<Store>, batch: Batch<(Millis, Key)>) -> Result<Outcomes, BoxError> {
    let arrivals = batch.iter().map(|item| {
        let (event, key) = item.value;
        let datum = item.datum.clone();
        Arrival { datum, event, key }
    });
    let arrivals: Arc<[Arrival]> = arrivals.collect();
    let admitted = admit(store, &arrivals, batch.context()).await?;
    report(&admitted);
    let outcomes = admitted.iter().map(|admission| match admission {
        Admission::Late(Late::Fallback) => Outcome::fallback_because(LATE).with_kind("late"),
        _ => Outcome::success(),
    });
    Ok(outcomes.collect())
}

/// Commits a batch. At the disk cap it is held, and on a full volume it fails.
async fn admit(
    store: &Arc<Store>,
    batch: &Arc<[Arrival]>,
    context: &Context,
) -> Result<Vec<Admission>, BoxError> {
    let failure = |error: Error| {
        let error = describe(&error);
        warn_throttled!(error, "a batch cannot be stored");
        BoxError::from(error)
    };
    loop {
        let progress = store.progress.notified();
        let batch = batch.clone();
        let full_volume = match store.add(move |tx| tx.admit(&batch)).await {
            Ok(Some(admitted)) => {
                store.work.notify_one();
                return Ok(admitted);
            }
            Ok(None) => None,
            Err(error @ Error::Full { .. }) => Some(error),
            Err(error) => return Err(failure(error)),
        };
        let has_freed = store.run(|tx| tx.make_room()).await.map_err(failure)?;
        store.work.notify_one();
        if has_freed {
            continue;
        }
        // This batch cannot wait for room, because it would not hear when another program frees some.
        if let Some(error) = full_volume {
            return Err(failure(error));
        }
        let cap = store.options.disk_cap;
        warn_throttled!(cap, "{AT_CAP}, so batches wait until a window is delivered");
        tokio::select! {
            () = progress => {}
            () = context.stopping() => {
                return Err(format!("{AT_CAP}, and the sink is stopping").into());
            }
        }
    }
}

fn report(admitted: &[Admission]) {
    for (kind, result) in [
        (Admission::Stored, "stored"),
        (Admission::Duplicate, "duplicate"),
        (Admission::Late(Late::Keep), "late_kept"),
        (Admission::Late(Late::Fallback), "late_fallback"),
        (Admission::Late(Late::Drop), "late_dropped"),
    ] {
        let messages = admitted.iter().filter(|&&other| other == kind).count();
        let labels = [("result", result)];
        connector::count("udsink_window_messages_total", &labels, messages);
        if messages > 0 && matches!(kind, Admission::Late(Late::Fallback | Late::Drop)) {
            warn_throttled!(
                messages,
                result,
                "messages came after their window had closed"
            );
        }
    }
}
