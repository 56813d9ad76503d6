//! The commonest of the errors, or of the reasons, for the summary.

use std::{cmp::Reverse, collections::HashMap, fmt};

use indicatif::HumanCount;

use crate::terminal::plain;

/// Distinct texts that are counted. Many sinks put the id in each, so there may be no end to them.
const COUNTED: usize = 1000;
const SHOWN: usize = 3;
const SHOWN_WIDTH: usize = 200;

#[derive(Default)]
pub(super) struct Commonest {
    /// How many messages had each, and the line of the first.
    texts: HashMap<String, (u64, u64)>,
    total: u64,
}

impl Commonest {
    pub(super) fn add(&mut self, text: Option<&str>, line: u64) {
        let Some(text) = text else { return };
        self.total += 1;
        let text: String = text.chars().take(SHOWN_WIDTH).collect();
        if self.texts.len() < COUNTED || self.texts.contains_key(&text) {
            self.texts.entry(text).or_insert((0, line)).0 += 1;
        }
    }

    /// Writes them under `heading`, if there are any, with counts of this width.
    pub(super) fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        width: usize,
    ) -> fmt::Result {
        let mut texts: Vec<_> = self.texts.iter().collect();
        texts.sort_by_key(|&(text, &(count, line))| (Reverse(count), line, text));
        if !texts.is_empty() {
            write!(f, "\n{heading}")?;
        }
        let mut others = self.total;
        for (text, &(count, line)) in texts.into_iter().take(SHOWN) {
            others -= count;
            let (count, text) = (HumanCount(count).to_string(), plain(text));
            write!(f, "\n{count:>width$}  {text} (first on line {line})")?;
        }
        if others > 0 {
            let others = HumanCount(others).to_string();
            write!(f, "\n{others:>width$}  others, which --results lists")?;
        }
        Ok(())
    }
}
