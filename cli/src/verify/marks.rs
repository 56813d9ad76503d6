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

/// Counts the marks in a stream of bytes, which may be cut anywhere. It sees them in base64 too,
/// which is how JSON holds a value of bytes, as in a dead letter.
pub(super) struct Scanner {
    plain: Counter,
    decoded: Counter,
    /// The base64 so far. Its last `pending` bits are in no byte yet.
    bits: u32,
    pending: u32,
}

impl Scanner {
    pub(super) fn new(marks: Marks) -> Self {
        Self {
            plain: Counter::new(marks),
            decoded: Counter::new(marks),
            bits: 0,
            pending: 0,
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.plain.push(byte);
            self.decode(byte);
        }
    }

    /// Takes every word for base64. A decoder from a library would have to be given whole ones.
    fn decode(&mut self, byte: u8) {
        let sextet = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            _ => {
                (self.pending, self.decoded.window) = (0, 0);
                return;
            }
        };
        self.bits = self.bits << 6 | u32::from(sextet);
        self.pending += 6;
        if self.pending >= 8 {
            self.pending -= 8;
            self.decoded.push((self.bits >> self.pending) as u8);
        }
    }

    /// How often each message's mark was seen. One copy of it may show the mark in both forms.
    pub(super) fn counts(self) -> Vec<u32> {
        let both = self.plain.counts.into_iter().zip(self.decoded.counts);
        both.map(|(plain, decoded)| plain.max(decoded)).collect()
    }
}

struct Counter {
    first: u64,
    /// The last 15 digits, since an escape or another field may put digits next to a mark.
    window: u64,
    counts: Vec<u32>,
}

impl Counter {
    fn new(marks: Marks) -> Self {
        Self {
            first: marks.first,
            window: 0,
            counts: vec![0; marks.count as usize],
        }
    }

    fn push(&mut self, byte: u8) {
        if !byte.is_ascii_digit() {
            self.window = 0;
            return;
        }
        self.window = self.window % ALL.start * 10 + u64::from(byte - b'0');
        let index = self.window.wrapping_sub(self.first);
        if index < self.counts.len() as u64 {
            let count = &mut self.counts[index as usize];
            *count = count.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARKS: Marks = Marks {
        first: 123_456_789_000_000,
        count: 5,
    };

    #[track_caller]
    fn assert_counts(text: &str, expected: [u32; 5]) {
        for size in 1..=text.len() {
            let mut scanner = Scanner::new(MARKS);
            (text.as_bytes().chunks(size)).for_each(|chunk| scanner.feed(chunk));
            assert_eq!(scanner.counts(), expected, "in pieces of {size}");
        }
    }

    #[test]
    fn a_mark_is_found_next_to_any_bytes_and_across_any_cut() {
        let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|index| MARKS.of(index).to_string());
        let (before, after) = (MARKS.first - 1, MARKS.of(5));
        let (head, tail) = e.split_at(7);
        let text = format!("{a},{a}.0 \\u0022{b}\\u0022 {c}{d} {head}\n{tail} {before} {after}");
        assert_counts(&text, [2, 1, 1, 1, 0]);
    }

    #[test]
    fn a_mark_is_found_at_any_offset_in_base64() {
        let text = [
            // The first mark, twice; the second after one byte; the third after five, URL-safe.
            "MTIzNDU2Nzg5MDAwMDAw",
            "MTIzNDU2Nzg5MDAwMDAw",
            "value=eDEyMzQ1Njc4OTAwMDAwMQ==",
            "-__-Pz4xMjM0NTY3ODkwMDAwMDI",
            // The fourth in both forms, and the fifth without its last digit.
            "123456789000003:MTIzNDU2Nzg5MDAwMDAz",
            "MTIzNDU2Nzg5MDAwMDA=",
        ];
        assert_counts(&text.join(","), [2, 1, 1, 1, 0]);
    }
}
