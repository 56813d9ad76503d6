//! Compares what the destination shows with what the sink acknowledged.

use super::{history::History, messages::Messages};

/// An acknowledged message that no later one replaces: one with no key, or the last of its key.
pub(super) struct Write {
    pub(super) index: u32,
    /// Its place in [`History::acknowledged`].
    pub(super) ack: usize,
    pub(super) is_delete: bool,
    pub(super) shows_its_mark: bool,
    /// The index of the newest earlier message of its key whose mark is there.
    pub(super) shows_older: Option<u32>,
    /// Whether the destination is as this write should have left it.
    pub(super) is_right: bool,
}

#[derive(Clone, Default)]
struct Row {
    last_acknowledged: Option<u32>,
    shows_older: Option<u32>,
    /// A later message was sent and not acknowledged, and the sink may have applied it even so.
    may_be_replaced: bool,
}

/// In the order of their acknowledgements. `counts` tells how often each mark was read.
pub(super) fn check(messages: &Messages, history: &History, counts: &[u32]) -> Vec<Write> {
    let is_shown = |index: u32| counts.get(index as usize).is_some_and(|&count| count > 0);
    let is_delete = |index: u32| messages.template(index).is_delete();
    let with_key = |index: u32| Some((index, messages.key_index(index)? as usize));

    let keys = messages
        .schedule
        .as_ref()
        .map_or(0, |schedule| schedule.keys);
    let mut rows = vec![Row::default(); keys as usize];
    for (index, key) in history.acknowledged.iter().copied().filter_map(with_key) {
        rows[key].last_acknowledged = rows[key].last_acknowledged.max(Some(index));
    }
    for (index, key) in (0..history.end()).filter_map(with_key) {
        let row = &mut rows[key];
        if Some(index) < row.last_acknowledged {
            row.shows_older = is_shown(index).then_some(index).or(row.shows_older);
        } else if Some(index) > row.last_acknowledged {
            row.may_be_replaced |= is_shown(index) || is_delete(index);
        }
    }

    let no_row = Row::default();
    let write = |(ack, &index): (usize, &u32)| {
        let row = with_key(index).map_or(&no_row, |(_, key)| &rows[key]);
        let is_there = is_shown(index) || is_delete(index) || row.may_be_replaced;
        row.last_acknowledged
            .is_none_or(|last| last == index)
            .then(|| Write {
                index,
                ack,
                is_delete: is_delete(index),
                shows_its_mark: is_shown(index),
                shows_older: row.shows_older,
                is_right: is_there && row.shows_older.is_none(),
            })
    };
    history
        .acknowledged
        .iter()
        .enumerate()
        .filter_map(write)
        .collect()
}
