//! Keeps credentials out of the log.

use std::error::Error;

use udsink::{BoxError, connector::describe};

/// Where `object_store` starts to quote a reply in an error.
const REPLY: &str = "Server returned ";

/// Keeps only the status and the error code of the server's reply.
///
/// S3 repeats the session token when it refuses one, and the whole request when it refuses a
/// signature, both as text and in hexadecimal. So no search for the token would find every copy.
pub fn redact(error: impl Error + 'static) -> BoxError {
    let text = describe(&error);
    let Some((request, reply)) = text.split_once(REPLY) else {
        return text.into();
    };
    let status = word_between(reply, "status code: ", " ").unwrap_or("an error");
    let code = word_between(reply, "<Code>", "</Code>").unwrap_or("no error code");
    format!("{request}the server answered {status} ({code})").into()
}

fn word_between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (word, _) = text.split_once(start)?.1.split_once(end)?;
    let is_word = word.len() <= 64 && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    is_word.then_some(word)
}
