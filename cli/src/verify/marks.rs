//! The numbers that tell messages apart, and the search for them in any output.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

/// They have 15 digits and are below 2^53, so they survive as JSON numbers.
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
///
/// Nothing tells a line of wrapped base64 from the start of the next value. So all text is read as
/// base64 that goes on over line ends, from each of the four places where a group could start.
pub(super) struct Scanner {
    plain: Counts,
    /// The last 15 digits, since an escape or another field may put digits next to a mark.
    plain_digits: u64,
    decoded: Counts,
    /// The same for each of the four readings. The first has the next character open a group.
    decoded_digits: [u64; 4],
    bits: u32,
    held: Held,
}

/// Bytes whose meaning depends on the next one.
#[derive(Clone, Copy)]
enum Held {
    Nothing,
    Backslash,
    Plus,
    PlusAtLineEnd,
}

impl Scanner {
    pub(super) fn new(marks: Marks) -> Self {
        Self {
            plain: Counts::new(marks),
            plain_digits: 0,
            decoded: Counts::new(marks),
            decoded_digits: [0; 4],
            bits: 0,
            held: Held::Nothing,
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.plain_digits = self.plain.push(self.plain_digits, byte);
            match (std::mem::replace(&mut self.held, Held::Nothing), byte) {
                // A line end, as JSON and MySQL escape it.
                (Held::Backslash, b'n' | b'r') => continue,
                (Held::Plus | Held::PlusAtLineEnd, b'\r' | b'\n') => {
                    self.held = Held::PlusAtLineEnd;
                }
                // psql puts a `+` where a value goes on in the next line, and indents that line.
                (Held::PlusAtLineEnd, b' ') => {}
                (Held::Plus | Held::PlusAtLineEnd, _) => self.decode(b'+'),
                _ => {}
            }
            match byte {
                b'\\' => self.held = Held::Backslash,
                b'+' => self.held = Held::Plus,
                b' ' | b'\t' | b'\r' | b'\n' | b'|' => {}
                _ => self.decode(byte),
            }
        }
    }

    /// A decoder from a library would have to be given whole values.
    fn decode(&mut self, byte: u8) {
        let sextet = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            _ => {
                self.decoded_digits = [0; 4];
                return;
            }
        };
        self.bits = self.bits << 6 | u32::from(sextet);
        // A group's second, third and fourth characters each complete a byte.
        let [first, second, third, fourth] = self.decoded_digits;
        self.decoded_digits = [
            self.decoded.push(fourth, self.bits as u8),
            first,
            self.decoded.push(second, (self.bits >> 4) as u8),
            self.decoded.push(third, (self.bits >> 2) as u8),
        ];
    }

    /// How often each message's mark was seen. One copy of it may show the mark in both forms.
    pub(super) fn counts(self) -> Vec<u32> {
        let both = self.plain.counts.into_iter().zip(self.decoded.counts);
        both.map(|(plain, decoded)| plain.max(decoded)).collect()
    }
}

struct Counts {
    first: u64,
    counts: Vec<u32>,
}

impl Counts {
    fn new(marks: Marks) -> Self {
        Self {
            first: marks.first,
            counts: vec![0; marks.count as usize],
        }
    }

    /// Returns the last 15 digits with `byte` added, and counts them if they are a mark.
    fn push(&mut self, digits: u64, byte: u8) -> u64 {
        if !byte.is_ascii_digit() {
            return 0;
        }
        let digits = digits % ALL.start * 10 + u64::from(byte - b'0');
        let index = digits.wrapping_sub(self.first);
        if index < self.counts.len() as u64 {
            let count = &mut self.counts[index as usize];
            *count = count.saturating_add(1);
        }
        digits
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
            text.as_bytes()
                .chunks(size)
                .for_each(|chunk| scanner.feed(chunk));
            assert_eq!(scanner.counts(), expected, "in pieces of {size}");
        }
    }

    #[test]
    fn a_mark_is_found_next_to_any_bytes_and_across_any_cut() {
        let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|index| MARKS.of(index).to_string());
        let before = MARKS.first - 1;
        let after = MARKS.of(5);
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
        assert_counts(&text.join("\n"), [2, 1, 1, 1, 0]);
    }

    #[test]
    fn a_mark_is_found_in_base64_that_is_wrapped_at_any_width() {
        // The first three marks, each with a comma after it.
        let word = "MTIzNDU2Nzg5MDAwMDAwLDEyMzQ1Njc4OTAwMDAwMSwxMjM0NTY3ODkwMDAwMDIs";
        for line_end in [
            "\n",
            "\r\n",
            "\n    ",
            "\\n",
            "\\r\\n",
            "+\n ",
            "  +\n   | ",
        ] {
            for width in 1..word.len() {
                let lines = word.as_bytes().chunks(width).map(String::from_utf8_lossy);
                let text = format!("value\n{}\n", Vec::from_iter(lines).join(line_end));
                assert_counts(&text, [1, 1, 1, 0, 0]);
            }
        }
        // The fourth mark between `a` and `€`. This `+` holds the last bits of the mark.
        assert_counts("YTEyMzQ1Njc4OTAwMDAwM+\nKCrA==", [0, 0, 0, 1, 0]);
    }
}
