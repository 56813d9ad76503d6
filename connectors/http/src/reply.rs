//! What the destination answered.

use std::any::{Any, type_name};
use std::fmt;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use udsink_core::{Batch, BoxError, Datum};

use crate::download::Body;
use crate::refusal::{Sign, without_bom};
use crate::route::Target;
use crate::verdict::{Explanation, Verdict};

/// The answer to one request of an [`Http`](crate::sinks::Http).
pub struct HttpReply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
    pub(crate) sent: Sent,
    /// Who answered.
    pub(crate) target: Target,
    /// What an error should say about redirects, after the status.
    pub(crate) redirect_note: String,
    pub(crate) has_reader: bool,
    pub(crate) is_url_from_message: bool,
}

/// The messages of one request. A client's request has none.
#[derive(Default)]
pub(crate) struct Sent {
    pub(crate) datums: Vec<Datum>,
    /// Their `Batch`, if they were sent as a chunk.
    batch: Option<Box<dyn Any + Send + Sync>>,
}

impl Sent {
    pub(crate) fn one(datum: Datum) -> Self {
        Self {
            datums: vec![datum],
            batch: None,
        }
    }

    pub(crate) fn chunk<T: Send + Sync + 'static>(batch: Batch<T>) -> Self {
        Self {
            datums: batch.iter().map(|item| item.datum.clone()).collect(),
            batch: Some(Box::new(batch)),
        }
    }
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
    ///
    /// A 2xx reply of over 16 MiB cannot be read, and makes its messages suspected poison. A sink
    /// holds at most 64 MiB of long replies at once, and further ones wait.
    pub fn body(&self) -> &[u8] {
        &self.body.bytes
    }

    /// The body as JSON of any serde type.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, BoxError> {
        serde_json::from_slice(without_bom(self.body()))
            .map_err(|error| format!("the reply is not the expected JSON: {error}").into())
    }

    /// The messages that this reply is about, in the request's order.
    pub fn datums(&self) -> &[Datum] {
        &self.sent.datums
    }

    /// The same messages with their converted values. This fails unless the sink was made by
    /// [`Http::batch`](crate::sinks::Http::batch), with a converter that gives `T`.
    pub fn batch<T: 'static>(&self) -> Result<&Batch<T>, BoxError> {
        let batch = self.sent.batch.as_ref().and_then(|any| any.downcast_ref());
        batch.ok_or_else(|| {
            let mistake = Explanation {
                summary: format!("the request was not a batch of `{}`", type_name::<T>()),
                details: String::new(),
            };
            mistake.into()
        })
    }

    /// What the reply means if there is no [`classify`](crate::sinks::Http::classify).
    ///
    /// That is [`Verdict::of`] its status, with these exceptions:
    ///
    /// - A 404 or 410 is [`Suspected`](Verdict::Suspected) if the URL comes from the message.
    /// - A 2xx with a whole HTML page, such as a sign-in page, has [`Failed`](Verdict::Failed).
    /// - A 207, or a 2xx whose JSON seems to refuse, is [`MaybeStored`](Verdict::MaybeStored).
    ///
    /// JSON seems to refuse if it is an object, or an array or lines of objects, with one of these:
    ///
    /// | Field | Value |
    /// |---|---|
    /// | `ok`, `success` | `false` |
    /// | `status` | `"error"`, in upper or lower case |
    /// | `error`, `errors`, `FailedRecordCount`, `insertErrors` | not empty, null, zero or false |
    /// | `partialSuccess` | a count of rejected records above zero |
    ///
    /// A 201 is always stored. So is any 2xx if you read the reply yourself, as with
    /// [`read_items`](crate::sinks::Http::read_items). The request of an
    /// [`HttpClient`](crate::sinks::HttpClient) has no message to blame, so it fails where others
    /// would be poison.
    pub fn verdict(&self) -> Verdict {
        match self.sign_of_refusal() {
            Some(Sign::WebPage) => return Verdict::Failed,
            Some(Sign::MultiStatus | Sign::Field(_)) => return Verdict::MaybeStored,
            None => {}
        }
        let verdict = match self.status.as_u16() {
            404 | 410 if self.is_url_from_message => Verdict::Suspected,
            status => Verdict::of(status),
        };
        if verdict.is_poison() && self.datums().is_empty() {
            return Verdict::Failed;
        }
        verdict
    }

    /// What shows that a 2xx reply may not have stored everything.
    pub(crate) fn sign_of_refusal(&self) -> Option<Sign> {
        if self.has_reader {
            return None;
        }
        Sign::find(self.status, self.body())
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }
}

/// Leaves out the headers and the body, which may repeat a secret or a message.
impl fmt::Debug for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpReply")
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    if let Ok(seconds) = text(RETRY_AFTER)?.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // The server's own clock is the one that the date was made by.
    let now = date(DATE).unwrap_or_else(SystemTime::now);
    date(RETRY_AFTER)?.duration_since(now).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms() {
        let sent = "Thu, 01 Jan 1970 00:01:00 GMT".parse().unwrap();
        let mut headers = HeaderMap::from_iter([(DATE, sent)]);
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
            headers.insert(RETRY_AFTER, header.parse().unwrap());
            let expected = millis.map(Duration::from_millis);
            assert_eq!(retry_after(&headers), expected, "{header}");
        }
    }
}
