//! Words the errors of one request, so that no secret and no payload reaches a log.

use std::time::Duration;

use http::StatusCode;
use reqwest::Url;
use udsink_core::connector::{Split, describe, truncate, warn_throttled};
use udsink_core::{BoxError, ErrorClass, Poison, Skip, Throttled, TimedOut};

use crate::download::{Unread, WHOLE_LEN};
use crate::not_sent::throttled;
use crate::reply::{HttpReply, Sent};
use crate::route::Target;
use crate::verdict::Explanation;

/// How much of a body, or of a redirect's path, is in an error.
const EXCERPT_LEN: usize = 500;
/// How much of a body is searched for secrets, so that one that the excerpt cuts is found too.
const SEARCHED_LEN: usize = 16 << 10;

/// A request that got no reply. This is a plain failure, also after the time-out for connecting,
/// because a smaller request would not help.
pub(crate) fn unreachable(target: &Target, error: reqwest::Error, limit: Duration) -> BoxError {
    let mut cause = if error.is_connect() && error.is_timeout() {
        format!("there was no connection within {limit:?}")
    } else {
        describe(&error.without_url())
    };
    if cause.contains("UnknownIssuer") {
        cause.push_str("; to trust a private CA, set SSL_CERT_FILE or SSL_CERT_DIR");
    }
    format!("cannot reach {}: {cause}", target.origin()).into()
}

/// A reply whose body is needed, and could not be read.
pub(crate) fn unread(target: &Target, status: StatusCode, sent: &Sent, why: Unread) -> BoxError {
    let start = format!("{} answered {status}, but the reply", target.origin());
    match why {
        Unread::BrokeOff(error) => {
            format!("{start} broke off: {}", describe(&error.without_url())).into()
        }
        Unread::TooLong => {
            let mib = WHOLE_LEN >> 20;
            let text = format!("{start} is over {mib} MiB: ask the server for less");
            if sent.datums.is_empty() {
                return text.into();
            }
            // The same messages would get the same reply without end.
            Poison::new(text).kind("reply_too_long").suspected().into()
        }
    }
}

/// A redirect's target, without its credentials and its query.
pub(crate) fn show(target: &Target, url: &Url) -> String {
    let path = target.secrets.hide(url.path());
    let origin = url.origin().ascii_serialization();
    format!("{origin}{}", truncate(&path, EXCERPT_LEN))
}

/// The error for a whole reply. `note` follows the status.
pub(crate) fn of_reply(reply: &HttpReply, note: &str, error: BoxError) -> BoxError {
    let target = &reply.target;
    let summary = format!("{} answered {}{note}", target.origin(), reply.status);
    let kind = match reply.status.as_u16() {
        400 => "http_400",
        404 => "http_404",
        409 => "http_409",
        410 => "http_410",
        413 => "http_413",
        422 => "http_422",
        _ => "refused",
    };
    let mut explanation = explain(target, summary, &error);
    // The user's own details have already picked what matters from the body.
    let has_details = Explanation::find_in(&*error).is_some_and(|own| !own.details.is_empty());
    if !has_details {
        let excerpt = excerpt(target, reply.body());
        explanation.details = join(&explanation.details, "; ", &excerpt);
    }
    restate(error, explanation, kind, reply.retry_after())
}

/// The error for one message of a reply.
pub(crate) fn of_item(reply: &HttpReply, error: BoxError) -> BoxError {
    let summary = format!("{} refused a message", reply.target.origin());
    let explanation = explain(&reply.target, summary, &error);
    restate(error, explanation, "refused", None)
}

/// An error that the user's code made from a reply may quote the message. So all of its text
/// counts as details, except for a summary that was given to `Verdict::explain`.
fn explain(target: &Target, summary: String, error: &BoxError) -> Explanation {
    let secrets = &target.secrets;
    match Explanation::find_in(&**error) {
        Some(given) => Explanation {
            summary: join(&summary, ": ", &secrets.hide(&given.summary)),
            details: secrets.hide(&given.details),
        },
        None => Explanation {
            summary,
            details: secrets.hide(&describe(&**error)),
        },
    }
}

/// An error of the same class as `error`, with other words.
fn restate(
    error: BoxError,
    explanation: Explanation,
    kind: &'static str,
    retry_after: Option<Duration>,
) -> BoxError {
    let error = &*error;
    let class = ErrorClass::of(error);
    let poison = || {
        let kind = Poison::kind_in(error).unwrap_or(kind);
        Poison::new(format!("{explanation:#}")).kind(kind)
    };
    match class {
        ErrorClass::Skip => return Skip.into(),
        ErrorClass::Poison => return poison().into(),
        _ => tracing::debug!(reason = format!("{explanation:#}"), "why a request failed"),
    }
    let retry_after = Throttled::retry_after_in(error).or(retry_after);
    match class {
        ErrorClass::Throttled if Throttled::smaller_calls_in(error) => {
            throttled(explanation, retry_after).smaller_calls().into()
        }
        ErrorClass::Throttled => throttled(explanation, retry_after).into(),
        ErrorClass::Split => Split::new(explanation).into(),
        // A server that names a time to come back does not blame the message.
        _ if retry_after.is_some() => throttled(explanation, retry_after).into(),
        ErrorClass::Suspected => {
            // The driver logs only the kind of poison, and the fault may be the destination's.
            warn_throttled!(cause = explanation.summary, "suspected poison");
            poison().suspected().into()
        }
        ErrorClass::TimedOut => TimedOut::new(explanation).into(),
        _ => explanation.into(),
    }
}

/// Joins two texts, either of which may be empty.
pub(crate) fn join(first: &str, separator: &str, second: &str) -> String {
    if first.is_empty() || second.is_empty() {
        format!("{first}{second}")
    } else {
        format!("{first}{separator}{second}")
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
