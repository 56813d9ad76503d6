//! Words the errors of one request, so that no secret and no payload reaches a log.

use std::time::Duration;

use reqwest::Url;

use super::reply::HttpReply;
use super::route::Target;
use super::verdict::Explanation;
use udsink_core::connector::{describe, truncate};
use udsink_core::{BoxError, Poison, Skip, Throttled, TimedOut};

/// How much of a body, or of a redirect's path, is in an error.
const EXCERPT_LEN: usize = 500;
/// How much of a body is searched for secrets, so that one that the excerpt cuts is found too.
const SEARCHED_LEN: usize = 16 << 10;

/// A request that got no reply. This is a plain failure, also after the time-out for connecting,
/// because a smaller request would not help.
pub(super) fn unreachable(target: &Target, error: reqwest::Error, limit: Duration) -> BoxError {
    let cause = match error.is_connect() && error.is_timeout() {
        true => format!("there was no connection within {limit:?}"),
        false => describe(&error.without_url()),
    };
    let remedy = match cause.contains("UnknownIssuer") {
        true => "; to trust a private CA, set SSL_CERT_FILE or SSL_CERT_DIR",
        false => "",
    };
    format!("cannot reach {}: {cause}{remedy}", target.origin()).into()
}

/// A redirect's target, without its credentials and its query.
pub(super) fn show(target: &Target, url: &Url) -> String {
    let path = target.secrets.hide(url.path());
    let origin = url.origin().ascii_serialization();
    format!("{origin}{}", truncate(&path, EXCERPT_LEN))
}

/// The error for a whole reply. `note` follows the status.
pub(super) fn of_reply(
    target: &Target,
    reply: &HttpReply,
    note: &str,
    error: BoxError,
) -> BoxError {
    let summary = format!("{} answered {}{note}", target.origin(), reply.status);
    let kind = match reply.status.as_u16() {
        400 => "http_400",
        413 => "http_413",
        422 => "http_422",
        _ => "refused",
    };
    let mut explanation = explain(target, summary, &error);
    // The user's own explanation has already picked what matters from the body.
    if Explanation::find_in(&*error).is_none() {
        let parts = [explanation.details, excerpt(target, &reply.body)];
        explanation.details =
            Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("; ");
    }
    restate(error, explanation, kind, reply.retry_after())
}

/// The error for one message of a reply.
pub(super) fn of_item(target: &Target, error: BoxError) -> BoxError {
    let summary = format!("{} refused a message", target.origin());
    let explanation = explain(target, summary, &error);
    restate(error, explanation, "refused", None)
}

/// An error that the user's code made from a reply may quote the message. So all of its text
/// counts as details, except for a summary that was given to `Verdict::explain`.
fn explain(target: &Target, mut summary: String, error: &BoxError) -> Explanation {
    let details = match Explanation::find_in(&**error) {
        Some(given) => {
            summary = format!("{summary}: {}", target.secrets.hide(&given.summary));
            target.secrets.hide(&given.details)
        }
        None => target.secrets.hide(&describe(&**error)),
    };
    Explanation { summary, details }
}

/// An error of the same class as `error`, with other words.
fn restate(
    error: BoxError,
    explanation: Explanation,
    kind: &'static str,
    retry_after: Option<Duration>,
) -> BoxError {
    let error = &*error;
    if Skip::is_in(error) {
        return Skip.into();
    }
    if Poison::is_in(error) {
        let kind = Poison::kind_in(error).unwrap_or(kind);
        return Poison::new(format!("{explanation:#}")).kind(kind).into();
    }
    tracing::debug!(reason = format!("{explanation:#}"), "why a request failed");
    match Throttled::retry_after_in(error).or(retry_after) {
        Some(wait) => Throttled::new(explanation).retry_after(wait).into(),
        None if Throttled::is_in(error) => Throttled::new(explanation).into(),
        None if TimedOut::is_in(error) => TimedOut::new(explanation).into(),
        None => explanation.into(),
    }
}

/// The start of a body, on one line.
fn excerpt(target: &Target, body: &[u8]) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(SEARCHED_LEN)]);
    let start = target.secrets.hide(&start);
    let words = start.split(|c: char| c.is_whitespace() || c.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    truncate(&line, EXCERPT_LEN).to_owned()
}
