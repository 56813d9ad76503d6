//! One file's share of a batch, and how far it has come.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::format::Record;
use super::layout::{Layout, Rendered};
use super::lock::Wait;
use super::seen::{Mark, Seen};
use super::settings::Settings;
use crate::encode::Encoded;
use udsink_core::Outcome;
use udsink_core::connector::{KeyOrder, warn_throttled};

pub(super) struct Job {
    pub(super) path: PathBuf,
    pub(super) messages: Vec<Encoded<Record>>,
    pub(super) settings: Arc<Settings>,
    pub(super) seen: Arc<Seen>,
    pub(super) wait: Wait,
}

pub(super) struct Written {
    pub(super) outcomes: Vec<Outcome>,
    /// Where the file was left.
    pub(super) mark: Option<Mark>,
    /// Whether the successes count only once the file's directories are synced.
    pub(super) has_new_entry: bool,
    /// Whether any message was written. Poison that is dropped is a success too.
    pub(super) has_stored: bool,
}

/// Indices are those among the job's own messages.
pub(super) struct Progress<'a> {
    job: &'a Job,
    order: KeyOrder,
    /// Not taken yet.
    due: VecDeque<usize>,
    /// Taken, but not synced yet.
    pending: Vec<usize>,
    pub(super) mark: Option<Mark>,
    pub(super) has_new_entry: bool,
    has_stored: bool,
}

impl Job {
    pub(super) fn lock(&self, path: &Path) -> io::Result<(File, Metadata)> {
        self.wait.lock(&self.settings, path)
    }
}

impl<'a> Progress<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        Self {
            job,
            order: KeyOrder::new(job.messages.len()),
            due: (0..job.messages.len()).collect(),
            pending: Vec::new(),
            mark: None,
            has_new_entry: false,
            has_stored: false,
        }
    }

    /// Renders the next message that fits the layout, and settles the poison before it.
    pub(super) fn render_next(
        &mut self,
        layout: &Layout,
        starts_file: bool,
    ) -> Option<Rendered<'a>> {
        loop {
            let index = *self.due.front()?;
            let Encoded { datum, value, .. } = &self.job.messages[index];
            if !self.order.holds_back(index, datum) {
                let outcome = match layout.render(value, starts_file) {
                    Ok(rendered) => return Some(rendered),
                    Err(error) => self.job.settings.diverter.classify(datum, &*error),
                };
                self.order.settle(index, datum, outcome);
            }
            self.due.pop_front();
        }
    }

    /// Notes that the message that was rendered last has been written.
    pub(super) fn take(&mut self) {
        self.pending.extend(self.due.pop_front());
    }

    /// Makes the pending messages due again.
    pub(super) fn put_back(&mut self) {
        while let Some(index) = self.pending.pop() {
            self.due.push_front(index);
        }
    }

    /// Notes that the pending messages are synced.
    pub(super) fn succeed(&mut self) {
        self.has_stored |= !self.pending.is_empty();
        for index in self.pending.drain(..) {
            let datum = &self.job.messages[index].datum;
            self.order.settle(index, datum, Outcome::success());
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.due.is_empty()
    }

    /// Gives `failure` to whatever is neither stored nor poison.
    pub(super) fn finish(mut self, failure: Option<Outcome>) -> Written {
        if let Some(failure) = failure {
            for index in self.pending.into_iter().chain(self.due) {
                let datum = &self.job.messages[index].datum;
                self.order.settle(index, datum, failure.clone());
            }
        }
        Written {
            outcomes: self.order.finish().into_iter().collect(),
            mark: self.mark,
            has_new_entry: self.has_new_entry,
            has_stored: self.has_stored,
        }
    }
}

/// Also logs it, because the engine retries for hours before it gives up.
pub(super) fn failure(action: &str, path: &Path, error: &io::Error) -> Outcome {
    let text = format!("cannot {action} {path:?}: {error}");
    warn_throttled!("{text}");
    Outcome::failure(text)
}
