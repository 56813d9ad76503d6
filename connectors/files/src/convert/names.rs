//! The names of columns, and what a spreadsheet makes of text.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// A list of names with an index. They share one buffer, because a message may bring millions, and
/// a map of strings would take ten times their size.
#[derive(Clone, Default)]
pub(super) struct Names {
    text: String,
    /// Where each name ends in `text`.
    ends: Vec<usize>,
    /// The first of the names that are equal once [`unescaped`].
    indices: HashTable<u32>,
    hasher: RandomState,
}

impl Names {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> &str {
        get(&self.text, &self.ends, index)
    }

    /// With or without the `'` of a formula, because a file's header may have been written either way.
    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        let name = unescaped(name);
        let is_it = |&index: &u32| unescaped(self.get(index as usize)) == name;
        let found = self.indices.find(self.hasher.hash_one(name), is_it);
        found.map(|&index| index as usize)
    }

    pub(super) fn push(&mut self, name: &str) {
        let first = u32::try_from(self.len()).ok();
        let first = first.filter(|_| self.index_of(name).is_none());
        self.text.push_str(name);
        self.ends.push(self.text.len());
        let hash = |&index: &u32| {
            let name = get(&self.text, &self.ends, index as usize);
            self.hasher.hash_one(unescaped(name))
        };
        if let Some(index) = first {
            self.indices.insert_unique(hash(&index), index, hash);
        }
    }
}

fn get<'a>(text: &'a str, ends: &[usize], index: usize) -> &'a str {
    let start = index.checked_sub(1).map_or(0, |before| ends[before]);
    &text[start..ends[index]]
}

/// Whether a spreadsheet would run `text`. It only reads a number, whatever its sign.
pub(super) fn is_formula(text: &str) -> bool {
    let is_digits = || text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte));
    starts_as_formula(text) && !(is_digits() && text.parse::<f64>().is_ok())
}

/// Also removes the `'` before a signed number, which the headers of existing files may have.
fn unescaped(name: &str) -> &str {
    let bare = name.strip_prefix('\'');
    bare.filter(|bare| starts_as_formula(bare)).unwrap_or(name)
}

fn starts_as_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}
