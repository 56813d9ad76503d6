//! One file's share of a batch, and how far it has come.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use udsink_core::{BoxError, OnPoison};

use super::format::Record;
use super::layout::{Layout, Rendered};
use super::lock::Wait;
use super::seen::{Mark, Seen};
use super::settings::Settings;

pub(super) struct Job {
    pub(super) path: PathBuf,
    pub(super) records: Vec<Record>,
    pub(super) settings: Arc<Settings>,
    pub(super) seen: Arc<Seen>,
    pub(super) wait: Wait,
}

pub(super) struct Written {
    /// One for each record.
    pub(super) results: Vec<Result<(), BoxError>>,
    /// Where the file was left.
    pub(super) mark: Option<Mark>,
    /// Whether the successes count only once the file's directories are synced.
    pub(super) has_new_entry: bool,
}

/// Indices are those among the job's own records.
pub(super) struct Progress<'a> {
    job: &'a Job,
    /// Of the records that are synced or poison.
    results: Vec<Option<Result<(), BoxError>>>,
    /// Not taken yet.
    due: VecDeque<usize>,
    /// Taken, but not synced yet.
    pending: Vec<usize>,
    pub(super) mark: Option<Mark>,
    pub(super) has_new_entry: bool,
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
            results: job.records.iter().map(|_| None).collect(),
            due: (0..job.records.len()).collect(),
            pending: Vec::new(),
            mark: None,
            has_new_entry: false,
        }
    }

    /// Renders the next record that fits the layout, and notes the poison before it.
    pub(super) fn render_next(
        &mut self,
        layout: &Layout,
        starts_file: bool,
    ) -> Option<Rendered<'a>> {
        loop {
            let index = *self.due.front()?;
            match layout.render(&self.job.records[index], starts_file) {
                Ok(rendered) => return Some(rendered),
                Err(poison) => self.results[index] = Some(Err(poison)),
            }
            self.due.pop_front();
            if self.job.settings.on_poison == OnPoison::Retry {
                // The poison will come again, so what follows it must not get ahead of it.
                self.due.clear();
            }
        }
    }

    /// Notes that the record that was rendered last has been written.
    pub(super) fn take(&mut self) {
        self.pending.extend(self.due.pop_front());
    }

    /// Makes the pending records due again.
    pub(super) fn put_back(&mut self) {
        while let Some(index) = self.pending.pop() {
            self.due.push_front(index);
        }
    }

    /// Notes that the pending records are synced.
    pub(super) fn succeed(&mut self) {
        for index in self.pending.drain(..) {
            self.results[index] = Some(Ok(()));
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.due.is_empty()
    }

    /// Fails whatever is neither stored nor poison, with the error that `ended` the job.
    pub(super) fn finish(self, ended: io::Result<()>) -> Written {
        let text = match ended {
            Ok(()) => "held back, because an earlier message for its file was refused".to_owned(),
            Err(error) => failure("write to", &self.job.path, &error),
        };
        let or_failure = |result: Option<_>| result.unwrap_or_else(|| Err(text.clone().into()));
        Written {
            results: self.results.into_iter().map(or_failure).collect(),
            mark: self.mark,
            has_new_entry: self.has_new_entry,
        }
    }
}

pub(super) fn failure(action: &str, path: &Path, error: &io::Error) -> String {
    format!("cannot {action} {path:?}: {error}")
}
