//! What operators hear of a window: its log lines, its counts and Numaflow's UI.

use udsink_core::connector::{self, report_fault, warn_throttled};

use super::store::Due;

fn count(result: &'static str) {
    connector::count("udsink_windows_total", &[("result", result)], 1);
}

pub(super) fn delivered(due: &Due) {
    tracing::debug!(id = due.id, messages = due.len, "a window was delivered");
    count("delivered");
}

pub(super) fn failed(due: &Due, error: &str) {
    let id = &due.id;
    let attempt = due.attempt;
    warn_throttled!(id, attempt, error, "a window failed, and will be retried");
    count("failed");
}

/// `reason` may quote a payload, so only the debug log gets it.
pub(super) fn set_aside(id: &str, messages: u64, kind: &str, reason: &str) {
    warn_throttled!(id, messages, kind, "a poison window is set aside");
    tracing::debug!(id, reason, "the reason why a window is set aside");
    count("set_aside");
    report_fault(
        "Window set aside",
        &format!("window {id} is set aside, with its {messages} messages ({kind})"),
        "It stays in the store, which also has the reason. Correct the cause and restart the sink, \
         which tries the window again.",
    );
}
