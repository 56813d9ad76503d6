//! Keeps the URL and the headers out of errors, although servers repeat both in their replies.

use std::cmp::Reverse;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use reqwest::Url;

/// A shorter secret is hidden only where it is a whole word, and a shorter part of a path or of a
/// header is not taken for a secret.
const LONG: usize = 8;
/// A header or query parameter whose name contains one of these holds a secret, whatever its value.
const SECRET_NAMES: [&str; 10] = [
    "auth", "code", "cookie", "cred", "key", "pass", "pw", "secret", "sig", "token",
];
/// Any one character, as it is escaped in a URL (once or more), in JSON or in HTML.
const ESCAPED: &str = r"(?:%(?:25)*[[:xdigit:]]{2}){1,4}|(?:\\+u[[:xdigit:]]{4}){1,2}|&#?\w+;";

/// The longest come first, so that no part of one is left behind.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn of(url: &Url) -> Self {
        let mut parts = vec![url.password().unwrap_or_default()];
        parts.extend(Some(url.username()).filter(|user| !is_ordinary(user)));
        parts.extend(Some(url.path()).filter(|path| path.len() >= LONG));
        let segments = url.path().split('/');
        parts.extend(segments.filter(|segment| segment.len() >= LONG && !is_ordinary(segment)));
        for pair in url.query().unwrap_or_default().split('&') {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            if names_a_secret(name) || !is_ordinary(value) {
                parts.push(value);
            }
        }
        let mut secrets = Self::default();
        for part in parts {
            secrets.add(&percent_decode_str(part).decode_utf8_lossy());
        }
        secrets
    }

    /// Adds each value and the credentials in it, such as what follows a scheme or a cookie's name.
    /// It also marks the values as sensitive, which keeps them out of the HTTP client's own log.
    pub(crate) fn add_headers(&mut self, headers: &mut HeaderMap) {
        for (name, value) in headers {
            value.set_sensitive(true);
            let value = String::from_utf8_lossy(value.as_bytes());
            if value.len() < LONG && is_ordinary(&value) && !names_a_secret(name.as_str()) {
                continue;
            }
            self.add(&value);
            self.add(value.split_once(' ').map_or("", |(_, rest)| rest.trim()));
            for part in value.split([' ', ',', ';', '=', '"']).skip(1) {
                if part.len() >= LONG {
                    self.add(part);
                }
            }
        }
    }

    pub(crate) fn add(&mut self, secret: &str) {
        if !secret.is_empty() && self.0.iter().all(|known| known != secret) {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| Reverse(secret.len()));
        }
    }

    pub(crate) fn extend(&mut self, others: &Self) {
        others.0.iter().for_each(|secret| self.add(secret));
    }

    /// Replaces each secret by `***`, however it is escaped.
    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| {
            // No escaping changes letters and digits, so this rules out most texts cheaply.
            let mut words = secret.split(|c: char| !c.is_ascii_alphanumeric());
            if !words.all(|word| text.contains(word)) {
                return text;
            }
            match Regex::new(&pattern(secret)) {
                Ok(regex) => regex.replace_all(&text, "***").into_owned(),
                Err(_too_long) => "***".into(),
            }
        })
    }
}

fn pattern(secret: &str) -> String {
    let boundary = |c: Option<char>| match c {
        Some(c) if secret.len() < LONG && c.is_ascii_alphanumeric() => r"\b",
        _ => "",
    };
    let characters = secret.chars().map(|c| match c {
        c if c.is_ascii_alphanumeric() => c.to_string(),
        // A form writes a space as a plus sign.
        ' ' | '+' => format!("(?:{ESCAPED}|[ +])"),
        c => format!(r"(?:{ESCAPED}|\\*\x{{{:x}}})", u32::from(c)),
    });
    let start = boundary(secret.chars().next());
    let end = boundary(secret.chars().next_back());
    format!("{start}{}{end}", String::from_iter(characters))
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|word| name.contains(word))
}

/// Whether it reads like a setting, such as `true`, `30s` or `logs-2025`, and not like a token.
/// Hiding such words would spoil the server's explanation.
fn is_ordinary(value: &str) -> bool {
    let is_word = |word: &str| {
        let letters = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = word.len() - letters.len();
        let most_letters = if digits == 0 { 10 } else { 2 };
        digits <= 4
            && letters.len() <= most_letters
            && letters.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    value.len() <= 20 && value.split(['-', '_', '.']).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let query = "sig=Ab%2Fc%2Bd%C3%A9%3D&refresh=true&timeout=30s&pipeline=geo-ip&key=open";
        Secrets::of(
            &format!("http://me@host/products/_bulk?{query}")
                .parse()
                .unwrap(),
        )
    }

    #[test]
    fn a_secret_is_hidden_in_any_escaping() {
        for form in [
            "Ab/c+dé=",
            "Ab/c dé=",
            "Ab%2Fc%2Bd%C3%A9%3D",
            "Ab%2fc%2bd%c3%a9%3d",
            "Ab%252Fc%252Bd%25C3%25A9%253D",
            "Ab/c%2Bdé%3D",
            r"Ab\/c+d\u00e9\u003D",
            r"Ab\\\/c\\u002bdé=",
            "Ab&#x2F;c&#43;d&eacute;&equals;",
            "open",
        ] {
            assert_eq!(secrets().hide(&format!("[{form}]")), "[***]", "{form}");
        }
    }

    #[test]
    fn ordinary_words_stay() {
        let text = r#"{"errors":true}: trust me, geo-ip opened no index [products] in 30s"#;
        assert_eq!(secrets().hide(text), text);
    }
}
