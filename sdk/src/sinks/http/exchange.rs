//! Where one request has got to, and how to speak of that without a secret.

use std::borrow::Cow;
use std::io;

use http::StatusCode;
use reqwest::Url;

use super::reply::HttpReply;
use super::secrets::Secrets;
use crate::BoxError;
use crate::connector::{describe, truncate};

/// How much is read of a body that is not needed whole, and how much of it is in a reason.
pub(super) const BODY_LEN: usize = 64 << 10;
const EXCERPT_LEN: usize = 500;

pub(super) struct Exchange<'a> {
    pub(super) url: Cow<'a, Url>,
    /// Whether a redirect has ever led to another origin.
    pub(super) has_left_origin: bool,
    /// Grows by the headers that are made for this request.
    pub(super) secrets: Cow<'a, Secrets>,
}

impl Exchange<'_> {
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Without its credentials and its query.
    pub(super) fn show(&self, url: &Url) -> String {
        let path = self.secrets.hide(url.path());
        let path = truncate(&path, EXCERPT_LEN);
        format!("{}{path}", url.origin().ascii_serialization())
    }

    pub(super) fn redirect(&mut self, status: StatusCode, location: &str) -> Result<(), String> {
        let refuse = |how: String| Err(format!("{} answered {status}, {how}", self.origin()));
        let target = self.url.join(location).ok();
        let Some(mut target) = target.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return refuse("but not with an http:// or https:// URL".into());
        };
        let shown = self.show(&target);
        if !matches!(status.as_u16(), 307 | 308) {
            return refuse(format!(
                "a redirect to {shown} that would drop the body: if that is the right URL, use it"
            ));
        }
        if (self.url.scheme(), target.scheme()) == ("https", "http") {
            return refuse(format!("a redirect to {shown}, which has no TLS"));
        }
        target.set_fragment(None);
        self.has_left_origin |= target.origin() != self.url.origin();
        self.url = Cow::Owned(target);
        Ok(())
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> BoxError {
        let kind = match error.is_timeout() {
            true => io::ErrorKind::TimedOut,
            false => io::ErrorKind::Other,
        };
        let cause = describe(&error.without_url());
        let remedy = match cause.contains("UnknownIssuer") {
            true => "; to trust a private CA, set SSL_CERT_FILE or SSL_CERT_DIR",
            false => "",
        };
        io::Error::new(
            kind,
            format!("cannot reach {}: {cause}{remedy}", self.origin()),
        )
        .into()
    }

    /// The status, and the start of the body on one line.
    pub(super) fn answered(&self, reply: &HttpReply) -> String {
        let mut text = format!("{} answered {}", self.origin(), reply.status);
        if self.has_left_origin {
            text += " after a redirect, which credentials do not follow";
        }
        let body = String::from_utf8_lossy(&reply.body[..reply.body.len().min(BODY_LEN)]);
        let body = self.secrets.hide(&body);
        let words = body.split(|c: char| c.is_whitespace() || c.is_control());
        let line = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        match truncate(&line, EXCERPT_LEN) {
            "" => text,
            start => format!("{text}: {start}"),
        }
    }
}
