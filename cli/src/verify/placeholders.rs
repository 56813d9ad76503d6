//! The placeholders in a template.
//!
//! A bare `{{mark}}` is not JSON, so each placeholder becomes 15 digits before the input is parsed.
//! Their only 9 comes first, so they cannot match across a neighbouring digit.

use anyhow::ensure;
use memchr::memmem;
use udsink_proto::sink::v1::sink_request::Request;

const MAX_KEY_NAMES: usize = 100;
const MAX_NAME_LEN: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Placeholder {
    pub(super) name: &'static str,
    pub(super) digits: &'static str,
}

pub(super) const MARK: Placeholder = Placeholder {
    name: "{{mark}}",
    digits: "918273645546372",
};
/// As long as a mark, for a format that puts a string's length before it.
const PADDED_MARK: Placeholder = Placeholder {
    name: "{{mark_______}}",
    digits: MARK.digits,
};
pub(super) const KEY: Placeholder = Placeholder {
    name: "{{key}}",
    digits: "918273645546373",
};
pub(super) const VERSION: Placeholder = Placeholder {
    name: "{{version}}",
    digits: "918273645546374",
};
const ALL: [Placeholder; 4] = [MARK, PADDED_MARK, KEY, VERSION];
const NAMED_KEY_START: &str = "{{key:";

impl Placeholder {
    /// Puts `value` in each of its places, and counts them.
    pub(super) fn fill(self, request: &mut Request, value: &str) -> u32 {
        fill(request, self.digits, value)
    }
}

/// The placeholders of one input, which may have a `{{key:NAME}}` for each of several names.
#[derive(Default)]
pub(super) struct Placeholders {
    key_names: Vec<String>,
}

impl Placeholders {
    /// Replaces each placeholder in `text` by its digits.
    pub(super) fn substitute(&mut self, text: &mut Vec<u8>) -> anyhow::Result<()> {
        for placeholder in ALL {
            replace(text, placeholder.name, placeholder.digits);
        }
        while let Some(start) = memmem::find(text, NAMED_KEY_START.as_bytes()) {
            let name = key_name(&text[start + NAMED_KEY_START.len()..])?;
            let known = self.key_names.iter().position(|known| *known == name);
            let number = known.unwrap_or(self.key_names.len());
            ensure!(
                number < MAX_KEY_NAMES,
                "the keys have over {MAX_KEY_NAMES} names. Verify fewer tables in one run"
            );
            replace(text, &named_key(&name), &named_key_digits(number));
            if known.is_none() {
                self.key_names.push(name);
            }
        }
        Ok(())
    }

    /// The same for the parts of a message that the input may have held in base64.
    pub(super) fn substitute_decoded(&mut self, request: &mut Request) -> anyhow::Result<()> {
        binary_parts(request).try_for_each(|bytes| self.substitute(bytes))
    }

    /// Turns each `{{key:NAME}}` into [`KEY`], and returns the name. A plain `{{key}}` has an
    /// empty name.
    pub(super) fn take_key_name(&self, request: &mut Request) -> anyhow::Result<Option<String>> {
        let mut names = Vec::new();
        if KEY.fill(request, KEY.digits) > 0 {
            names.push(String::new());
        }
        for (number, name) in self.key_names.iter().enumerate() {
            if fill(request, &named_key_digits(number), KEY.digits) > 0 {
                names.push(name.clone());
            }
        }
        if let [first, second, ..] = &names[..] {
            anyhow::bail!(
                "the message has both {} and {}, but it can change only one row. Write a fixed \
                 value in place of one",
                named_key(first),
                named_key(second),
            );
        }
        Ok(names.pop())
    }

    /// Undoes [`Self::substitute`], for an error that quotes the input.
    pub(super) fn as_written(&self, mut text: String) -> String {
        for placeholder in ALL {
            text = text.replace(placeholder.digits, placeholder.name);
        }
        for (number, name) in self.key_names.iter().enumerate() {
            text = text.replace(&named_key_digits(number), &named_key(name));
        }
        text
    }
}

/// The placeholder of the key with this name.
pub(super) fn named_key(name: &str) -> String {
    match name {
        "" => KEY.name.to_owned(),
        _ => format!("{NAMED_KEY_START}{name}}}}}"),
    }
}

/// Whether a character may be in the name of a key or of a proxy.
pub(super) fn is_in_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// In octal, which has no 9.
fn named_key_digits(number: usize) -> String {
    format!("918273645500{number:03o}")
}

/// Reads the name that follows `{{key:`.
fn key_name(rest: &[u8]) -> anyhow::Result<String> {
    let name: String = rest
        .iter()
        .map(|&byte| char::from(byte))
        .take_while(|&character| is_in_a_name(character))
        .take(MAX_NAME_LEN)
        .collect();
    ensure!(
        !name.is_empty() && rest[name.len()..].starts_with(b"}}"),
        "a key's name has only ASCII letters, digits and `_-.`, as in {}",
        named_key("orders")
    );
    Ok(name)
}

fn binary_parts(request: &mut Request) -> impl Iterator<Item = &mut Vec<u8>> {
    request
        .metadata
        .iter_mut()
        .flat_map(|all| [&mut all.user_metadata, &mut all.sys_metadata])
        .flat_map(|groups| groups.values_mut())
        .flat_map(|group| group.key_value.values_mut())
        .chain([&mut request.value])
}

fn fill(request: &mut Request, digits: &str, value: &str) -> u32 {
    let mut count = 0;
    let texts = [&mut request.id].into_iter().chain(&mut request.keys);
    for text in texts.chain(request.headers.values_mut()) {
        count += text.matches(digits).count();
        *text = text.replace(digits, value);
    }
    for bytes in binary_parts(request) {
        count += replace(bytes, digits, value);
    }
    count as u32
}

/// Returns the number of replacements.
fn replace(bytes: &mut Vec<u8>, from: &str, to: &str) -> usize {
    let mut replaced = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    let mut count = 0;
    for start in memmem::find_iter(bytes, from) {
        replaced.extend_from_slice(&bytes[copied..start]);
        replaced.extend_from_slice(to.as_bytes());
        copied = start + from.len();
        count += 1;
    }
    replaced.extend_from_slice(&bytes[copied..]);
    *bytes = replaced;
    count
}
