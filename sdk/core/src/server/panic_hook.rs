//! Records where a panic happened, and keeps panics from flooding stderr or leaking payloads there.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Once;
use std::time::Instant;

use parking_lot::Mutex;

use crate::error::panic::{WITHHELD, is_withheld};
use crate::telemetry::log::Throttle;

thread_local! {
    /// Where this thread last panicked. By the time that a panic is caught, its stack is gone.
    static BACKTRACE: Cell<Option<Backtrace>> = const { Cell::new(None) };
}

/// Adds to the panic hook, once for the process.
pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let location = info.location().map(ToString::to_string).unwrap_or_default();
            let admitted = admit(&location);
            let backtrace = admitted.map(|_| Backtrace::force_capture());
            let _ = BACKTRACE.try_with(|slot| slot.set(backtrace));
            let Some(suppressed) = admitted else { return };
            if suppressed > 0 {
                let note = format!("{suppressed} more panics at {location} were suppressed");
                let _ = writeln!(std::io::stderr(), "{note}");
            }
            if is_withheld(info.payload()) {
                // The hook that was there would print the text.
                let _ = writeln!(std::io::stderr(), "panicked at {location}: {WITHHELD}");
            } else {
                previous(info);
            }
        }));
    });
}

/// The backtrace of this thread's latest panic.
pub(super) fn take_backtrace() -> Option<Backtrace> {
    BACKTRACE.take()
}

/// Each line of code has its own limit. So it holds whoever catches the panic, be it an adapter or
/// the runtime, and a flood hides no other panic.
fn admit(location: &str) -> Option<u64> {
    static THROTTLES: Mutex<BTreeMap<String, Throttle>> = Mutex::new(BTreeMap::new());
    let mut throttles = THROTTLES.lock();
    let throttle = throttles.entry(location.to_owned()).or_default();
    throttle.admit(Instant::now())
}
