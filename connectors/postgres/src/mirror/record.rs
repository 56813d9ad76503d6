//! What is known of one row, and what a change does to it.

use std::collections::BTreeMap;

use udsink_cdc::{Change, History, Operation, Position};
use udsink_core::Poison;

use super::cells::Cells;
use crate::target::{self, Cell, Row, Target};

#[derive(Debug)]
pub(super) struct Record {
    pub(super) key: String,
    pub(super) history: History,
    /// By column, the history of each large value that later events have left out. If one of the
    /// events in between was missed, it can still bring its value when it is replayed.
    pub(super) kept: BTreeMap<String, History>,
    /// It is only looked up for a row that needs it, and is otherwise false until the row is written.
    pub(super) is_row_there: bool,
    /// Whether `udsink_positions` has the record.
    pub(super) is_stored: bool,
    /// Whether the record has to be saved.
    pub(super) is_changed: bool,
}

impl Record {
    pub(super) fn new(key: String) -> Self {
        Self {
            key,
            history: History::default(),
            kept: BTreeMap::new(),
            is_row_there: false,
            is_stored: false,
            is_changed: false,
        }
    }

    /// The row to write for a change, or `None` if the change is outdated.
    pub(super) fn apply<'a>(
        &mut self,
        change: &Change,
        cells: Cells<'a>,
        target: &Target,
    ) -> Result<Option<Row<'a>>, Poison> {
        let position = change.position();
        if !self.history.admits(position)? {
            return Ok(self.missed_values(position, cells, target));
        }
        // An insert that lacks a value has changed a key, so any row here is another one.
        let is_same_row =
            change.operation() == Operation::Update || self.history.current() == Some(position);
        if let Some(&at) = cells.unchanged.first()
            && !(self.is_row_there && is_same_row)
        {
            return Err(unavailable(&target.column(at).quoted));
        }

        let mut kept = BTreeMap::new();
        for &at in &cells.unchanged {
            let name = &target.column(at).name;
            kept.insert(name.clone(), *self.kept.get(name).unwrap_or(&self.history));
        }
        let before = self.history;
        self.history.record(position);
        self.is_changed |= self.history != before || self.kept != kept;
        self.kept = kept;
        self.is_row_there = change.operation() != Operation::Delete;
        let operation = if self.is_row_there {
            target::Operation::Upsert
        } else {
            target::Operation::Delete
        };
        let cells = cells.values;
        Ok(Some(Row { operation, cells }))
    }

    /// A row with those values of an old change that are newer than the ones that were kept.
    fn missed_values<'a>(
        &mut self,
        position: Position,
        cells: Cells<'a>,
        target: &Target,
    ) -> Option<Row<'a>> {
        if self.kept.is_empty() || !self.is_row_there {
            return None;
        }
        let mut cells = cells.values;
        let mut has_news = false;
        for (at, cell) in cells.iter_mut().enumerate() {
            if target.key.contains(&at) || !cell.is_present() {
                continue;
            }
            match self.kept.get_mut(&target.column(at).name) {
                Some(history) if is_news(history, position) => {
                    history.record(position);
                    has_news = true;
                }
                _ => *cell = Cell::Absent,
            }
        }
        self.is_changed |= has_news;
        let operation = target::Operation::Upsert;
        has_news.then_some(Row { operation, cells })
    }
}

/// Whether an event is newer than the one that `history` has.
pub(super) fn is_news(history: &History, position: Position) -> bool {
    history.current() != Some(position) && history.admits(position).unwrap_or(false)
}

fn unavailable(column: &str) -> Poison {
    let text = format!(
        "the event lacks the unchanged large value of {column}, and the row that has it is not in \
         the mirror: replay the row's events in order, or take an incremental snapshot. \
         REPLICA IDENTITY FULL on the source's table prevents this"
    );
    Poison::new(text).kind("unavailable_value")
}
