//! Globs over key paths, as regular expressions, which match in linear time.

use regex_lite::Regex;

/// A glob that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{glob:?} is not a valid glob: {reason}")]
pub struct InvalidGlob {
    glob: String,
    reason: &'static str,
}

#[derive(Debug)]
pub(super) struct Glob {
    regex: Regex,
    /// `a/**` also matches `a`, so it is tried on `a/`.
    adds_slash: bool,
}

impl Glob {
    pub(super) fn new(glob: &str) -> Result<Self, InvalidGlob> {
        let regex = translate(&glob.chars().collect::<Vec<_>>())
            .and_then(|regex| Regex::new(&regex).map_err(|_| "it is too long"));
        Ok(Self {
            regex: regex.map_err(|reason| InvalidGlob {
                glob: glob.to_owned(),
                reason,
            })?,
            adds_slash: glob.ends_with("/**"),
        })
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        match self.adds_slash {
            true => self.regex.is_match(&format!("{path}/")),
            false => self.regex.is_match(path),
        }
    }
}

fn translate(mut glob: &[char]) -> Result<String, &'static str> {
    let (mut regex, mut starts_key) = (String::from(r"(?s)\A"), true);
    loop {
        let (part, rest) = match glob {
            [] => return Ok(regex + r"\z"),
            ['*', '*', '*', ..] => return Err("a wildcard is `*` or `**`"),
            ['*', '*'] | ['*', '*', '/'] if starts_key => (".*".into(), &[][..]),
            ['*', '*', '/', rest @ ..] if starts_key => ("(?:.*/)?".into(), rest),
            ['*', '*', ..] => return Err("`**` must be a whole key, as in `a/**/b`"),
            ['*', rest @ ..] => ("[^/]*".into(), rest),
            ['?', rest @ ..] => ("[^/]".into(), rest),
            ['[', '!', rest @ ..] => {
                let (members, rest) = class(rest)?;
                (format!("[^/{members}]"), rest)
            }
            ['[', rest @ ..] => match class(rest)? {
                (members, rest) if members.is_empty() => (r"\b\B".into(), rest),
                (members, rest) => (format!("[{members}]"), rest),
            },
            [plain, rest @ ..] => (escape(*plain), rest),
        };
        regex += &part;
        starts_key = glob[glob.len() - rest.len() - 1] == '/';
        glob = rest;
    }
}

/// A class's members other than `/`, and what follows it. Its first member may be `]`.
fn class(glob: &[char]) -> Result<(String, &[char]), &'static str> {
    let end = glob.iter().skip(1).position(|&next| next == ']');
    let (mut members, rest) = glob.split_at(1 + end.ok_or("a `[` has no `]`")?);
    let mut regex = String::new();
    loop {
        let (low, high, more) = match members {
            [] => return Ok((regex, &rest[1..])),
            [low, '-', high, more @ ..] => (*low, *high, more),
            [one, more @ ..] => (*one, *one, more),
        };
        // These two are on either side of `/`.
        for (low, high) in [(low, high.min('.')), (low.max('0'), high)] {
            if low <= high {
                regex += &format!("{}-{}", escape(low), escape(high));
            }
        }
        members = more;
    }
}

fn escape(plain: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(plain))
}
