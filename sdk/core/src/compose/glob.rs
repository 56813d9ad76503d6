//! Globs over key paths.

use std::ops::RangeInclusive;

/// A glob that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{glob:?} is not a valid glob: {reason}")]
pub struct InvalidGlob {
    glob: String,
    reason: &'static str,
}

/// A pattern of keys, each of which is a pattern of characters.
#[derive(Debug)]
pub(super) struct Glob(Vec<Part<Vec<Part<Class>>>>);

#[derive(Debug)]
enum Part<T> {
    /// Any number of keys (`**`) or of characters (`*`).
    Star,
    One(T),
}

/// The characters that may stand in one place.
#[derive(Debug)]
struct Class {
    ranges: Vec<RangeInclusive<char>>,
    is_negated: bool,
}

impl Glob {
    pub(super) fn new(glob: &str) -> Result<Self, InvalidGlob> {
        let keys: Result<_, _> = glob.split('/').map(parse_key).collect();
        keys.map(Self).map_err(|reason| InvalidGlob {
            glob: glob.to_owned(),
            reason,
        })
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        matches(&self.0, path.split('/'), |pattern, key| {
            matches(pattern, key.chars(), |class, found| {
                class.ranges.iter().any(|range| range.contains(&found)) != class.is_negated
            })
        })
    }
}

/// After a mismatch, only the latest star takes one more item. So the time is at most the product
/// of the two lengths, however many stars there are.
fn matches<T, I: Iterator + Clone>(
    mut pattern: &[Part<T>],
    mut items: I,
    is_match: impl Fn(&T, I::Item) -> bool,
) -> bool {
    let mut after_star = None;
    loop {
        if let [Part::Star, rest @ ..] = pattern {
            (pattern, after_star) = (rest, Some((rest, items.clone())));
            continue;
        }
        let Some(item) = items.next() else {
            return pattern.is_empty();
        };
        if let [Part::One(one), rest @ ..] = pattern
            && is_match(one, item)
        {
            pattern = rest;
        } else if let Some((rest, from)) = &mut after_star {
            from.next();
            (pattern, items) = (*rest, from.clone());
        } else {
            return false;
        }
    }
}

fn parse_key(key: &str) -> Result<Part<Vec<Part<Class>>>, &'static str> {
    if key == "**" {
        return Ok(Part::Star);
    }
    let one = |ranges, is_negated| Part::One(Class { ranges, is_negated });
    let (mut parts, mut chars) = (Vec::new(), key.chars());
    while let Some(next) = chars.next() {
        parts.push(match next {
            '*' if chars.as_str().starts_with('*') => {
                return Err("`**` must be a whole key, as in `a/**/b`");
            }
            '*' => Part::Star,
            '?' => one(Vec::new(), true),
            '[' => {
                let (members, rest) = chars.as_str().split_once(']').ok_or("a `[` has no `]`")?;
                chars = rest.chars();
                let negated = members.strip_prefix('!');
                one(parse_ranges(negated.unwrap_or(members))?, negated.is_some())
            }
            plain => one(vec![plain..=plain], false),
        });
    }
    Ok(Part::One(parts))
}

fn parse_ranges(members: &str) -> Result<Vec<RangeInclusive<char>>, &'static str> {
    let (members, mut ranges) = (Vec::from_iter(members.chars()), Vec::new());
    let mut rest = &members[..];
    loop {
        let (range, more) = match rest {
            [] if ranges.is_empty() => return Err("there is no character between `[` and `]`"),
            [] => return Ok(ranges),
            [low, '-', high, ..] if low > high => return Err("a range must rise, as in `[a-z]`"),
            [low, '-', high, more @ ..] => (*low..=*high, more),
            [one, more @ ..] => (*one..=*one, more),
        };
        ranges.push(range);
        rest = more;
    }
}
