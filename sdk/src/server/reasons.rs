//! Takes a message's reason from the primary sink to the fallback sink, through the socket
//! directory. No fault here fails a message.

use udsink_proto::reasons::{self, Class, Held, Key};
use udsink_proto::{Role, Timestamp};

use super::batch_ids::BatchIds;
use super::reader::Run;
use super::replay::Replay;
use super::shared::Shared;
use crate::{Datum, Outcome};

/// One stream's part in that.
pub(super) struct Reasons<'a> {
    shared: &'a Shared,
    /// In a fallback sink: what this batch's reasons are looked up in.
    reader: Option<reasons::Reader>,
    /// The keys of this batch's last messages, which the [`Replay`] had no room for.
    late_keys: Vec<Key>,
    /// The id with which a retry of the previous batch would start.
    first_failed: Option<Vec<u8>>,
    /// The engine diverts nothing until a batch's retries have ended, so these files are needed
    /// until the stream's next new batch.
    fallbacks: Vec<Held>,
    failures: Option<Held>,
}

impl<'a> Reasons<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            reader: None,
            late_keys: Vec::new(),
            first_failed: None,
            fallbacks: Vec::new(),
            failures: None,
        }
    }

    /// Sees messages before the sinker does. In a fallback sink, it adds their reasons.
    pub(super) fn receive(&mut self, run: &mut Run) {
        let settings = &self.shared.settings;
        match settings.role {
            Role::Primary if !run.can_replay => self.late_keys.extend(run.datums.iter().map(key)),
            Role::Fallback => {
                let open = || reasons::Reader::open(settings.socket_dir());
                let reader = self.reader.get_or_insert_with(open);
                for datum in &mut run.datums {
                    if let Some(reason) = reader.get(key(datum)) {
                        *datum = datum.with_fallback_reason(reason);
                    }
                }
            }
            _ => {}
        }
    }

    /// Ends a batch, before it is answered. `refused` has its failures and fallbacks, by index.
    pub(super) fn record(&mut self, refused: &[(usize, Outcome)], ids: &BatchIds, replay: &Replay) {
        self.reader = None;
        let first_failed = self.first_failed.take();
        let is_retry = first_failed.is_some_and(|id| ids.is_retry_from(&id));
        let outdated = self.failures.take().filter(|_| is_retry);
        if !is_retry {
            self.fallbacks.clear();
        }
        if self.shared.settings.role == Role::Primary && !refused.is_empty() {
            // Every message in that file was in this batch too.
            if let Some(file) = outdated {
                self.shared.reason_files.remove(file);
            }
            let failed = refused.iter().find(|(_, outcome)| outcome.is_failure());
            self.first_failed = failed.and_then(|&(index, _)| Some(ids.get(index)?.to_vec()));
            self.write(refused, ids.len(), replay);
        }
        self.late_keys.clear();
    }

    fn write(&mut self, refused: &[(usize, Outcome)], len: usize, replay: &Replay) {
        let (early, first_late) = (replay.datums(), len - self.late_keys.len());
        let (mut fallbacks, mut failures) = (Vec::new(), Vec::new());
        for (index, outcome) in refused {
            let key = match index.checked_sub(first_late) {
                Some(late) => self.late_keys.get(late).copied(),
                None => early.get(*index).map(key),
            };
            let Some(key) = key else { continue };
            match outcome.error() {
                Some(error) => failures.push((key, error)),
                // An empty reason hides the text of an earlier failure, which is not why it is diverted.
                None => fallbacks.push((key, outcome.reason().unwrap_or_default())),
            }
        }
        let files = &self.shared.reason_files;
        let held = files.write(Class::Fallback, fallbacks);
        self.fallbacks.extend(held);
        self.failures = files.write(Class::Failure, failures);
    }
}

fn key(datum: &Datum) -> Key {
    let time = datum.event_time().map(|time| Timestamp {
        seconds: time.timestamp(),
        nanos: time.timestamp_subsec_nanos().cast_signed(),
    });
    Key::new(datum.id(), datum.keys(), datum.value(), time)
}
