//! Tells the user how far a run has come, and what it is waiting for.

use std::{cell::Cell, fmt::Display, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};

use crate::{peer::NOTE_AFTER, terminal};

pub(super) const REDRAW: Duration = Duration::from_millis(500);
/// Shorter waits are a part of every fault.
const SHOW_WAIT_AFTER: Duration = Duration::from_secs(2);

/// A line on stderr, if that is a terminal. It is erased when dropped.
pub(super) struct Progress {
    line: ProgressBar,
    has_noted_wait: Cell<bool>,
}

impl Progress {
    pub(super) fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{elapsed} {wide_msg}")?;
        let line = ProgressBar::no_length().with_style(style);
        line.enable_steady_tick(REDRAW);
        Ok(Self {
            line,
            has_noted_wait: Cell::new(false),
        })
    }

    pub(super) fn stage(&self, text: impl Display) {
        self.line.set_message(text.to_string());
        self.has_noted_wait.set(false);
    }

    /// Shows a wait that has lasted for `time`. With no terminal, a long one gets a note.
    pub(super) fn waiting(&self, time: Duration, text: impl Fn() -> String) {
        if time > SHOW_WAIT_AFTER {
            self.line.set_message(terminal::plain(&text()));
        }
        if time > NOTE_AFTER && self.line.is_hidden() && !self.has_noted_wait.replace(true) {
            terminal::note(text());
        }
    }

    pub(super) fn note(&self, text: impl Display) {
        self.line.suspend(|| terminal::note(text));
    }
}
