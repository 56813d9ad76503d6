//! What the destination answered, and what that means.

use std::fmt;
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use crate::{BoxError, Poison, Throttled};

/// The answer to one request of an [`Http`](super::Http) sink.
pub struct HttpReply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl HttpReply {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The body: all of it after a 2xx status, and at most its first 64 KiB after any other.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as JSON of any serde type.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, BoxError> {
        let body = self.body.strip_prefix("\u{feff}".as_bytes());
        serde_json::from_slice(body.unwrap_or(&self.body))
            .map_err(|error| format!("the reply is not the expected JSON: {error}").into())
    }

    /// `Retry-After` is a number of seconds, or a date.
    pub(super) fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        if let Ok(seconds) = text.parse::<f64>() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        // The server's own clock is the one that the date was made by.
        let sent = (self.headers.get(http::header::DATE))
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let until = httpdate::parse_http_date(text).ok()?;
        until
            .duration_since(sent.unwrap_or_else(SystemTime::now))
            .ok()
    }
}

/// Leaves out the headers and the body, which may repeat a secret.
impl fmt::Debug for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("HttpReply").field("status", &self.status)).finish_non_exhaustive()
    }
}

/// What an HTTP status means for the messages that got it.
///
/// ```
/// use udsink::{Poison, sinks::Verdict};
///
/// assert_eq!(Verdict::of(401), Verdict::Failed);
/// let error = Verdict::of(422).because("no such field").unwrap_err();
/// assert!(Poison::is_in(&*error));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The destination has them: 2xx.
    Stored,
    /// The data is bad, so no retry can help: 400, 413 and 422. See [`Poison`].
    Poison,
    /// The destination is overloaded: 429 and 503. See [`Throttled`].
    Throttled,
    /// Another try may work: all else. That includes 401 and 403, because credentials rotate, and
    /// 404, because every message would get it.
    Failed,
}

impl Verdict {
    /// The usual meaning of a status, of a reply or of an item in one.
    pub fn of(status: u16) -> Self {
        match status {
            200..300 => Self::Stored,
            400 | 413 | 422 => Self::Poison,
            429 | 503 => Self::Throttled,
            _ => Self::Failed,
        }
    }

    /// The result that tells the driver so. The reason is not read for [`Stored`](Self::Stored).
    pub fn because(self, reason: impl fmt::Display) -> Result<(), BoxError> {
        match self {
            Self::Stored => Ok(()),
            Self::Poison => Err(Poison::new(reason.to_string()).into()),
            Self::Throttled => Err(Throttled::new(reason.to_string()).into()),
            Self::Failed => Err(reason.to_string().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms() {
        let sent = "Thu, 01 Jan 1970 00:01:00 GMT".parse().unwrap();
        let mut reply = HttpReply {
            status: StatusCode::TOO_MANY_REQUESTS,
            headers: HeaderMap::from_iter([(http::header::DATE, sent)]),
            body: Vec::new(),
        };
        for (header, millis) in [
            ("3", Some(3000)),
            ("0.5", Some(500)),
            ("Thu, 01 Jan 1970 00:01:04 GMT", Some(4000)),
            ("Thursday, 01-Jan-70 00:01:04 GMT", Some(4000)),
            ("Thu, 01 Jan 1970 00:00:00 GMT", None),
            ("-1", None),
            ("inf", None),
            ("soon", None),
        ] {
            reply.headers.insert(RETRY_AFTER, header.parse().unwrap());
            let expected = millis.map(Duration::from_millis);
            assert_eq!(reply.retry_after(), expected, "{header}");
        }
    }
}
