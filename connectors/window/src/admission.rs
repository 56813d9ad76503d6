//! A batch's way into the store, and its answer.

use std::sync::Arc;

use super::rule::{Kind, Late};
use super::store::{Admission, Admitted, Arrival, Key, Store};
use super::{clock::Millis, clock::date, error::Error};
use udsink_core::connector::{self, Diverter, KeyOrder, catch_panic_in, describe, warn_throttled};
use udsink_core::{Context, Datum, Outcome, Outcomes, Poison, convert::Boxed};

const AT_CAP: &str = "the store of windows is at its disk cap";
const LATE: &str = "the message is late: the watermark has closed the period of its event time";

/// Returns a message's event time and key if it may be stored, and otherwise its outcome.
pub(super) type Check =
    Box<dyn Fn(&Diverter, &Datum) -> Result<(Millis, Key), Outcome> + Send + Sync>;

pub(super) fn check<T: 'static>(store: &Store, convert: Arc<Boxed<T>>) -> Check {
    let identity = store.options.identity.clone();
    let needs_time = matches!(store.window.kind, Kind::EventTime(_));
    Box::new(move |diverter, datum| {
        diverter.convert(&*convert, datum)?;
        let event = datum.event_time();
        if needs_time && event.is_none() {
            let error = Poison::new("the message has no event time").kind("no_event_time");
            return Err(diverter.classify(datum, &error));
        }
        // An absent time is stored as the millisecond before 1970.
        let event = event.map_or(-1, |time| time.timestamp_millis());
        let key = match catch_panic_in(|| identity.as_ref()?.of(datum)).map_err(Outcome::failure)? {
            Some(identity) => Key::of_identity(&identity),
            None => Key::of_datum(datum, event),
        };
        Ok((event, key))
    })
}

pub(super) async fn answer(
    store: &Arc<Store>,
    check: &Check,
    diverter: &Diverter,
    datums: Vec<Datum>,
    context: &Context,
) -> Outcomes {
    let (mut indices, mut sound) = (Vec::new(), Vec::new());
    let check = |datum: &Datum| check(diverter, datum);
    let mut order = KeyOrder::converting(datums, check, |index, datum, (event, key)| {
        indices.push(index);
        sound.push(Arrival { datum, event, key });
    });
    if sound.is_empty() {
        return order.finish();
    }
    let sound: Arc<[Arrival]> = sound.into();
    let admitted = admit(store, &sound, context).await.inspect(report);
    let is_kept = |admission| !matches!(admission, &Admission::Late(Late::Fallback | Late::Drop));
    if (admitted.iter()).any(|batch| batch.admissions.iter().any(is_kept)) {
        diverter.stored();
    }
    for (nth, (index, arrival)) in indices.into_iter().zip(&*sound).enumerate() {
        let outcome = match admitted.as_ref().map(|batch| batch.admissions[nth]) {
            Ok(Admission::Late(Late::Fallback)) => {
                Outcome::fallback_because(LATE).with_kind("late")
            }
            Ok(_) => Outcome::success(),
            Err(failure) => failure.clone(),
        };
        order.settle(index, &arrival.datum, outcome);
    }
    order.finish()
}

/// Commits a batch. At the disk cap it is held, and on a full volume it fails.
async fn admit(
    store: &Arc<Store>,
    batch: &Arc<[Arrival]>,
    context: &Context,
) -> Result<Admitted, Outcome> {
    let failure = |error: Error| {
        let error = describe(&error);
        warn_throttled!(error, "a batch cannot be stored");
        Outcome::failure(error)
    };
    loop {
        let (progress, batch) = (store.progress.notified(), batch.clone());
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
                return Err(Outcome::failure(format!("{AT_CAP}, and the sink is stopping")));
            }
        }
    }
}

fn report(admitted: &Admitted) {
    for (kind, result) in [
        (Admission::Stored, "stored"),
        (Admission::Duplicate, "duplicate"),
        (Admission::Late(Late::Keep), "late_kept"),
        (Admission::Late(Late::Fallback), "late_fallback"),
        (Admission::Late(Late::Drop), "late_dropped"),
    ] {
        let admissions = admitted.admissions.iter();
        let messages = admissions.filter(|&&other| other == kind).count();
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
    if let Some(watermark) = admitted.ignored_watermark.map(date) {
        warn_throttled!(
            %watermark,
            "a watermark is ignored, as it is further ahead of the clock than `max_watermark_lead`"
        );
    }
}
