//! Takes the messages that no longer convert out of a window, before the handler sees it.
//!
//! A message was converted when it arrived, but the program may have changed since. Those that now
//! fail move to a window of their own, which is set aside. So the handler gets the others, with a
//! length that is right.

use std::sync::Arc;

use bytes::Bytes;
use udsink_core::connector::{catch_panic_in, describe, truncate};
use udsink_core::{BoxError, Datum, ErrorClass, Poison, convert::Boxed};

use super::report;
use super::store::{Due, Fate, Store};

pub(super) const NO_LONGER_CONVERTS: &str = "a stored message no longer converts";
pub(super) const KIND: &str = "no_longer_converts";

/// About how many bytes one transaction rewrites. It must fit on a full volume.
const PIECE: usize = 128 << 10;

/// Returns how many messages were taken out. If none converts, the window stays whole, and the error
/// is poison.
pub(super) async fn run<T>(
    store: &Arc<Store>,
    convert: &Boxed<T>,
    due: &Due,
) -> Result<u64, BoxError> {
    let mut reason = None;
    if !any_converts(store, convert, due.row, &mut reason).await? {
        return reason.map_or(Ok(0), |reason| Err(Poison::new(reason).kind(KIND).into()));
    }
    let window = due.row;
    let mut after = 0;
    let mut aside = None;
    let mut moved = 0;
    let mut skipped = 0;
    loop {
        let (page, last) = store.run(move |tx| tx.page(window, after, PIECE)).await?;
        if page.is_empty() {
            break;
        }
        let fate = |message: &Bytes| fate(convert, message, &mut reason);
        let fates: Vec<_> = page.iter().map(fate).collect();
        let count = |fate| fates.iter().filter(|&&other| other == fate).count() as u64;
        moved += count(Fate::SetAside);
        skipped += count(Fate::Skip);
        if fates.iter().any(|&fate| fate != Fate::Stay) {
            let reason = reason.clone().unwrap_or_default();
            let sort = store.run(move |tx| tx.sort_out(window, after, &fates, aside, &reason));
            aside = sort.await?;
        }
        after = last;
    }
    if let Some(row) = aside {
        let id = store.run(move |tx| tx.window_id(row)).await?;
        report::set_aside(&id, moved, KIND, &reason.unwrap_or_default());
    }
    if skipped > 0 {
        tracing::info!(skipped, "the converter now skips some stored messages");
    }
    Ok((moved + skipped).min(due.len))
}

/// It usually has to convert only the first message.
async fn any_converts<T>(
    store: &Arc<Store>,
    convert: &Boxed<T>,
    window: i64,
    reason: &mut Option<String>,
) -> Result<bool, BoxError> {
    let mut after = 0;
    loop {
        let (page, last) = store.run(move |tx| tx.page(window, after, PIECE)).await?;
        if page.is_empty() {
            return Ok(false);
        }
        if page
            .iter()
            .any(|message| fate(convert, message, reason) != Fate::SetAside)
        {
            return Ok(true);
        }
        after = last;
    }
}

/// Also keeps the reason of the first message that does not convert.
fn fate<T>(convert: &Boxed<T>, message: &Bytes, reason: &mut Option<String>) -> Fate {
    let converted = catch_panic_in(|| convert(&Datum::decode(message.clone())?).map(drop));
    match converted.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(()) => Fate::Stay,
        Err(error) if ErrorClass::of(&*error) == ErrorClass::Skip => Fate::Skip,
        Err(error) => {
            let text = || format!("{NO_LONGER_CONVERTS}: {}", describe(&*error));
            reason.get_or_insert_with(|| truncate(&text(), 2000).to_owned());
            Fate::SetAside
        }
    }
}
