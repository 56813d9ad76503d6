//! The commonest of the errors, or of the reasons, for the summary.

use std::{cmp::Reverse, collections::HashMap, fmt};

use indicatif::HumanCount;

use crate::terminal::excerpt;

/// The most groups that are counted. Many sinks put the id in each text, so there may be no end to
/// them.
const COUNTED: usize = 1000;
const SHOWN: usize = 3;
const SHOWN_WIDTH: usize = 200;

#[derive(Default)]
pub(super) struct Commonest {
    groups: HashMap<Key, Group>,
    total: u64,
}

/// What the messages of a group share: a kind, or else their text.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Kind(String),
    Text(String),
}

struct Group {
    count: u64,
    first_line: u64,
    first_text: String,
}

impl Commonest {
    pub(super) fn add(&mut self, kind: Option<&str>, text: Option<&str>, line: u64) {
        let first_text = || excerpt(text.unwrap_or_default(), SHOWN_WIDTH);
        let key = match (kind, text) {
            (Some(kind), _) => Key::Kind(excerpt(kind, SHOWN_WIDTH)),
            (None, Some(_)) => Key::Text(first_text()),
            (None, None) => return,
        };
        self.total += 1;
        if self.groups.len() < COUNTED || self.groups.contains_key(&key) {
            let new = || Group {
                count: 0,
                first_line: line,
                first_text: first_text(),
            };
            self.groups.entry(key).or_insert_with(new).count += 1;
        }
    }

    /// Writes them under `heading`, if there are any, with counts of this width.
    pub(super) fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        width: usize,
    ) -> fmt::Result {
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups
            .sort_by_key(|(_, group)| (Reverse(group.count), group.first_line, &group.first_text));
        if !groups.is_empty() {
            write!(f, "\n{heading}")?;
        }
        let mut others = self.total;
        for (key, group) in groups.into_iter().take(SHOWN) {
            others -= group.count;
            let line = group.first_line;
            let text = &group.first_text;
            write!(f, "\n{:>width$}  ", HumanCount(group.count).to_string())?;
            match key {
                Key::Kind(kind) => write!(f, "{kind} (first on line {line}: {text})")?,
                Key::Text(_) => write!(f, "{text} (first on line {line})")?,
            }
        }
        if others > 0 {
            let others = HumanCount(others).to_string();
            write!(f, "\n{others:>width$}  others, which --results lists")?;
        }
        Ok(())
    }
}
