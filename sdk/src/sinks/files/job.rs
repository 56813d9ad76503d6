//! One file's share of a batch, on a blocking thread.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::commit::failure;
use super::format::{Layout, Record};
use super::seen::{Mark, Seen};
use super::{Settings, disk, name};
use crate::Outcome;
use crate::connector::KeyOrder;
use crate::sinks::encode::Encoded;

pub(super) struct Job {
    pub(super) path: PathBuf,
    pub(super) messages: Vec<Encoded<Record>>,
    pub(super) settings: Arc<Settings>,
    pub(super) seen: Arc<Seen>,
    /// Fires when nobody waits for the batch any more.
    pub(super) abandoned: CancellationToken,
}

pub(super) struct Written {
    pub(super) outcomes: Vec<Outcome>,
    /// Where the file was left.
    pub(super) mark: Option<Mark>,
    /// Whether the successes count only once the file's directories are synced.
    pub(super) has_new_entry: bool,
}

/// How far a job has come. Indices are those among its own messages.
pub(super) struct State {
    order: KeyOrder,
    /// The first message that has not been taken yet.
    pub(super) next: usize,
    /// Taken, but not synced yet.
    pub(super) pending: Vec<usize>,
    pub(super) mark: Option<Mark>,
    pub(super) has_new_entry: bool,
}

impl Job {
    pub(super) fn run(self) -> Written {
        let mut state = State {
            order: KeyOrder::new(self.messages.len()),
            next: 0,
            pending: Vec::new(),
            mark: None,
            has_new_entry: false,
        };
        let written = match self.settings.latest_only {
            true => self.replace(&mut state),
            false => self.append(&mut state),
        };
        if let Err(error) = written {
            state.pending.extend(state.next..self.messages.len());
            self.settle(&mut state, &failure("write to", &self.path, &error));
        }
        Written {
            outcomes: state.order.finish().into_iter().collect(),
            mark: state.mark,
            has_new_entry: state.has_new_entry,
        }
    }

    /// Writes the last message that is not poison beside the file, and renames that over it.
    fn replace(&self, state: &mut State) -> io::Result<()> {
        let (mut latest, mut bytes) = (Vec::new(), Vec::new());
        let layout = || self.settings.format.layout();
        while self.render_next(state, &mut layout(), true, &mut bytes) {
            std::mem::swap(&mut latest, &mut bytes);
            state.take();
        }
        if state.pending.is_empty() {
            return Ok(());
        }
        if let Ok(old) = fs::metadata(&self.path) {
            disk::check_regular(&old)?;
        }
        // Every writer uses this one name, so they take turns, and crashes leave no pile of drafts.
        let draft = name::draft(&self.path);
        let (mut file, _) = self.lock(&draft)?;
        let replaced = (file.set_len(0))
            .and_then(|()| file.write_all(&latest))
            .and_then(|()| file.sync_data())
            .and_then(|()| fs::rename(&draft, &self.path));
        replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        state.has_new_entry = true;
        self.settle(state, &Outcome::success());
        Ok(())
    }

    pub(super) fn lock(&self, path: &Path) -> io::Result<(File, Metadata)> {
        let locked = disk::lock(&self.settings.root, path)?;
        // Its retry may have had the lock first, and this would put older records after newer ones.
        match self.abandoned.is_cancelled() {
            true => Err(io::Error::other("the batch was given up while it waited")),
            false => Ok(locked),
        }
    }

    /// Puts the next message that fits the layout in `bytes`, and settles the poison before it.
    pub(super) fn render_next(
        &self,
        state: &mut State,
        layout: &mut Layout,
        starts_file: bool,
        bytes: &mut Vec<u8>,
    ) -> bool {
        while let Some(Encoded { datum, value, .. }) = self.messages.get(state.next) {
            if !state.order.holds_back(state.next, datum) {
                bytes.clear();
                let Err(poison) = layout.render(value, starts_file, bytes) else {
                    return true;
                };
                let outcome = self.settings.on_poison.classify(datum, &poison);
                state.order.settle(state.next, datum, outcome);
            }
            state.next += 1;
        }
        false
    }

    /// Gives the pending messages their outcome.
    pub(super) fn settle(&self, state: &mut State, outcome: &Outcome) {
        for index in state.pending.drain(..) {
            let datum = &self.messages[index].datum;
            state.order.settle(index, datum, outcome.clone());
        }
    }
}

impl State {
    pub(super) fn take(&mut self) {
        self.pending.push(self.next);
        self.next += 1;
    }
}
