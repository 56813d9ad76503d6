//! Takes a message's reason from the primary sink to the fallback sink. A reason is only a hint, so
//! no fault here fails a message.

use udsink_proto::Role;

use super::settings::Settings;
use super::shared::Shared;
use crate::reasons::{Class, Held, Reasons};
use crate::telemetry::warn_throttled;
use crate::{Datum, Outcome};

/// The files of reasons that one stream of a primary sink still needs.
///
/// The engine diverts nothing until a batch's retries have ended, so a file is needed until the
/// stream's next new batch.
#[derive(Default)]
pub(super) struct StreamReasons {
    /// The id with which a retry of the previous batch would start.
    first_failed: Option<String>,
    fallbacks: Vec<Held>,
    failures: Option<Held>,
}

impl StreamReasons {
    /// In a fallback sink, gives each message the reason that the primary sink left for it.
    pub(super) fn attach(settings: &Settings, batch: &mut [Datum]) {
        if settings.role != Role::Fallback {
            return;
        }
        let mut reasons = Reasons::open(settings.socket_dir());
        for datum in batch {
            let fallback = reasons.fallback(datum);
            *datum = datum.with_reason(fallback.reason(), fallback.reason_kind());
        }
    }

    /// In a primary sink, leaves the reasons of a batch before it is answered. `refused` has its
    /// failures and fallbacks, by index.
    pub(super) fn record(
        &mut self,
        shared: &Shared,
        batch: &[Datum],
        refused: &[(usize, Outcome)],
    ) {
        let is_retry = match (self.first_failed.take(), batch.first()) {
            (Some(id), Some(first)) => first.id() == id && first.retry_count() != Some(0),
            _ => false,
        };
        // Every message in that file is in this batch too.
        let outdated = self.failures.take().filter(|_| is_retry);
        if !is_retry {
            self.fallbacks.clear();
        }
        if shared.settings.role != Role::Primary || refused.is_empty() {
            return;
        }
        let (failures, fallbacks): (Vec<_>, Vec<_>) = refused
            .iter()
            .map(|(index, outcome)| (&batch[*index], outcome))
            .partition(|(_, outcome)| outcome.is_failure());
        self.first_failed = failures.first().map(|(datum, _)| datum.id().to_owned());
        if let Some(file) = outdated {
            shared.reason_files.lock().remove(file);
        }
        let written = write(shared, Class::Fallback, &fallbacks);
        self.fallbacks.extend(written);
        self.failures = write(shared, Class::Failure, &failures);
    }
}

fn write(shared: &Shared, class: Class, outcomes: &[(&Datum, &Outcome)]) -> Option<Held> {
    if outcomes.is_empty() {
        return None;
    }
    let written = shared.reason_files.lock().write(class, outcomes);
    let warn = |error: &std::io::Error| {
        let dir = shared.settings.socket_dir().display();
        warn_throttled!("the fallback sink will lack reasons: cannot write in {dir}: {error}");
    };
    written.inspect_err(warn).ok()
}
