//! What the destination answered.

use std::any::{Any, type_name};
use std::fmt;
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::verdict::{Explanation, Verdict};
use udsink_core::{Batch, BoxError, Datum};

/// The answer to one request of an [`Http`](super::Http) sink.
pub struct HttpReply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    pub(super) sent: Sent,
    pub(super) has_item_reader: bool,
}

/// The messages of one request. There is at least one.
pub(super) struct Sent {
    pub(super) datums: Vec<Datum>,
    /// Their `Batch`, if the sink sends chunks.
    pub(super) batch: Option<Box<dyn Any + Send + Sync>>,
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
        serde_json::from_slice(without_bom(&self.body))
            .map_err(|error| format!("the reply is not the expected JSON: {error}").into())
    }

    /// The messages that this reply is about, in the request's order.
    pub fn datums(&self) -> &[Datum] {
        &self.sent.datums
    }

    /// The same messages with their converted values. This fails unless the sink was made by
    /// [`Http::batch`](super::Http::batch), with a converter that gives `T`.
    pub fn batch<T: 'static>(&self) -> Result<&Batch<T>, BoxError> {
        let batch = self.sent.batch.as_ref().and_then(|any| any.downcast_ref());
        batch.ok_or_else(|| {
            let mistake = format!("the request was not a batch of `{}`", type_name::<T>());
            let details = String::new();
            Explanation {
                summary: mistake,
                details,
            }
            .into()
        })
    }

    /// What the reply means if there is no [`classify`](super::Http::classify).
    ///
    /// That is [`Verdict::of`] its status, except that these 2xx replies count as failures:
    ///
    /// - a 207, which may refuse some of the messages;
    /// - a whole HTML page, such as a sign-in page;
    /// - a JSON object with `"ok": false`, `"success": false` or `"status": "error"`, or with an
    ///   `error` or `errors` that is not empty, null, zero or false.
    ///
    /// With [`read_items`](super::Http::read_items) there is no such exception: the items decide.
    pub fn verdict(&self) -> Verdict {
        match self.sign_of_refusal() {
            Some(_) => Verdict::Failed,
            None => Verdict::of(self.status.as_u16()),
        }
    }

    /// What shows that a 2xx reply may not have stored everything.
    pub(super) fn sign_of_refusal(&self) -> Option<&'static str> {
        if self.has_item_reader || !self.status.is_success() {
            return None;
        }
        if self.status == StatusCode::MULTI_STATUS {
            return Some("that may refuse some of the messages");
        }
        if is_web_page(&self.body) {
            return Some("its body is a web page, such as a sign-in page");
        }
        let body = Some(without_bom(&self.body)).filter(|body| may_be_json_object(body))?;
        // JSON Lines have an object for each message.
        let objects = serde_json::Deserializer::from_slice(body).into_iter();
        objects
            .map_while(Result::ok)
            .find_map(Report::sign_of_refusal)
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

/// Leaves out the headers and the body, which may repeat a secret or a message.
impl fmt::Debug for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("HttpReply").field("status", &self.status)).finish_non_exhaustive()
    }
}

/// The fields in which APIs commonly report a refusal.
#[derive(Deserialize)]
struct Report<'a> {
    #[serde(borrow)]
    ok: Option<&'a RawValue>,
    success: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    errors: Option<&'a RawValue>,
}

impl Report<'_> {
    fn sign_of_refusal(self) -> Option<&'static str> {
        let is = |field: Option<&RawValue>, json| field.is_some_and(|field| field.get() == json);
        let is_set = |field: Option<&RawValue>| {
            let content = field
                .map_or("", RawValue::get)
                .trim_matches(['[', ']', '{', '}', '"']);
            !matches!(content.trim(), "" | "false" | "0")
        };
        let signs = [
            (is(self.ok, "false"), r#"its body has "ok": false"#),
            (
                is(self.success, "false"),
                r#"its body has "success": false"#,
            ),
            (
                is(self.status, r#""error""#),
                r#"its body has "status": "error""#,
            ),
            (is_set(self.error), r#"its body has an "error""#),
            (is_set(self.errors), r#"its body has "errors""#),
        ];
        signs
            .into_iter()
            .find_map(|(is_there, sign)| is_there.then_some(sign))
    }
}

/// Whether a body that starts like this could be a JSON object.
pub(super) fn may_be_json_object(start: &[u8]) -> bool {
    matches!(without_bom(start).trim_ascii_start(), [] | [b'{', ..])
}

fn is_web_page(body: &[u8]) -> bool {
    let body = without_bom(body).trim_ascii_start();
    [&b"<!doctype html"[..], b"<html"]
        .iter()
        .any(|tag| (body.get(..tag.len())).is_some_and(|start| start.eq_ignore_ascii_case(tag)))
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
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
            sent: Sent {
                datums: Vec::new(),
                batch: None,
            },
            has_item_reader: false,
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
