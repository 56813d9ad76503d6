//! The numbers that tell messages apart, and the search for them in any output.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

pub(super) const DIGITS: usize = 15;
/// They are below 2^53, so they survive as JSON numbers.
const ALL: Range<u64> = 100_000_000_000_000..1_000_000_000_000_000;

/// A run's marks: consecutive numbers, from a random one that the seed has no part in.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    first: u64,
    count: u32,
}

impl Marks {
    pub(super) fn random(count: u32) -> Self {
        // Its keys come from the operating system.
        let random = RandomState::new().hash_one(());
        let first = ALL.start + random % (ALL.end - ALL.start - u64::from(count));
        Self { first, count }
    }

    /// The mark of the message with this index.
    pub(super) fn of(self, index: u32) -> u64 {
        self.first + u64::from(index)
    }
}

/// Counts the marks in a stream of bytes, which may be cut anywhere.
pub(super) struct Scanner {
    marks: Marks,
    /// The last 15 digits, since an escape or another field may put digits next to a mark.
    window: u64,
    /// How often each message's mark was seen.
    pub(super) counts: Vec<u32>,
}

impl Scanner {
    pub(super) fn new(marks: Marks) -> Self {
        Self {
            marks,
            window: 0,
            counts: vec![0; marks.count as usize],
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if !byte.is_ascii_digit() {
                self.window = 0;
                continue;
            }
            self.window = self.window % ALL.start * 10 + u64::from(byte - b'0');
            let index = self.window.wrapping_sub(self.marks.first);
            if index < u64::from(self.marks.count) {
                let count = &mut self.counts[index as usize];
                *count = count.saturating_add(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_found_next_to_any_bytes_and_across_any_cut() {
        let marks = Marks {
            first: 123_456_789_000_000,
            count: 5,
        };
        let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|index| marks.of(index).to_string());
        let (before, after) = (marks.first - 1, marks.of(5));
        let (head, tail) = e.split_at(7);
        let text = format!("{a},{a}.0 \\u0022{b}\\u0022 {c}{d} {head}\n{tail} {before} {after}");
        for size in 1..=text.len() {
            let mut scanner = Scanner::new(marks);
            (text.as_bytes().chunks(size)).for_each(|chunk| scanner.feed(chunk));
            assert_eq!(scanner.counts, [2, 1, 1, 1, 0], "in pieces of {size}");
        }
    }
}
