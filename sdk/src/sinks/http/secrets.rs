//! Keeps the URL and the headers out of reasons, although servers repeat both in their errors.

use std::cmp::Reverse;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

use super::reply::Verdict;
use crate::connector::describe;
use crate::{BoxError, Poison, Throttled};

/// A shorter secret is hidden only where it is a whole word, and a shorter segment of the path is
/// not taken for one.
const LONG: usize = 8;
const RESERVED: &AsciiSet = &(NON_ALPHANUMERIC.remove(b'-').remove(b'.'))
    .remove(b'_')
    .remove(b'~');

/// The longest come first, so that no part of one is left behind.
#[derive(Clone, Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(url: &Url) -> Self {
        let mut secrets = Self::default();
        let path = url.path().trim_matches('/');
        let segments = path.split('/').filter(|segment| segment.len() >= LONG);
        let pairs = url.query().unwrap_or_default().split('&');
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let others = [path, url.username(), url.password().unwrap_or_default()];
        for part in segments.chain(values).chain(others) {
            secrets.add(part);
            secrets.add(&percent_decode_str(part).decode_utf8_lossy());
        }
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        secrets
    }

    /// A header's value, and the credentials in it: what follows a scheme, or a cookie's name.
    pub(super) fn add_header(&mut self, value: &[u8]) {
        let value = String::from_utf8_lossy(value);
        self.add(&value);
        self.add(value.split_once(' ').map_or("", |(_, rest)| rest.trim()));
        let parts = value.split([' ', ',', ';', '=', '"']).skip(1);
        (parts.filter(|part| part.len() >= LONG)).for_each(|part| self.add(part));
    }

    /// In the forms that it takes in text, in a URL and in JSON.
    pub(super) fn add(&mut self, secret: &str) {
        let json = serde_json::Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let in_url = utf8_percent_encode(secret, RESERVED).to_string();
        for form in [secret, &in_url, json, &json.replace('/', "\\/")] {
            if !form.is_empty() && self.0.iter().all(|known| known != form) {
                self.0.push(form.to_owned());
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub(super) fn hide(&self, text: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        self.0.iter().fold(text.to_owned(), |text, secret| {
            let (mut hidden, mut end) = (String::new(), 0);
            for (start, _) in text.match_indices(secret) {
                let (before, after) = (&text[..start], &text[start + secret.len()..]);
                if secret.len() >= LONG
                    || !(before.ends_with(is_word) || after.starts_with(is_word))
                {
                    hidden.extend([&text[end..start], "***"]);
                    end = start + secret.len();
                }
            }
            hidden + &text[end..]
        })
    }

    /// The same class of error, for one that the user's code made from a reply.
    pub(super) fn hide_in(&self, error: BoxError) -> BoxError {
        let text = describe(&*error);
        let hidden = self.hide(&text);
        let verdict = match () {
            () if hidden == text => return error,
            () if Poison::is_in(&*error) => Verdict::Poison,
            () if Throttled::is_in(&*error) => Verdict::Throttled,
            () => Verdict::Failed,
        };
        verdict.because(hidden).err().unwrap_or(error)
    }
}
