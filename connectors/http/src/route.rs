//! Which URL a message goes to.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex_lite::{Captures, Regex};
use reqwest::Url;
use udsink_core::connector::{Split, describe, warn_throttled};
use udsink_core::{BoxError, Datum, ErrorClass, Poison};

use crate::not_sent::NotSent;
use crate::secrets::Secrets;

/// The most that a message may put into a URL. Escaped, it still fits in servers' usual 8 KiB.
const TEXT_LEN: usize = 1024;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// `{name}`, also as a parsed URL spells it.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\{|%7[Bb])([\w-]+)(?:\}|%7[Dd])").expect("the pattern is valid")
});

pub(crate) type Pick = Box<dyn Fn(&Datum) -> Option<String> + Send + Sync>;
pub(crate) type Lookup =
    Box<dyn Fn(String) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;
pub(crate) type Edit = Box<dyn Fn(&mut Url) + Send + Sync>;

/// A URL, with its credentials taken out.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) url: Url,
    /// The `Authorization` header for the user and password that the URL had.
    pub(crate) authorization: Option<String>,
    pub(crate) secrets: Secrets,
}

impl Target {
    /// The error leaves the URL out, because it may be a secret.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|error| format!("it is not valid ({error})"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it has another scheme".into());
        }
        if PLACEHOLDER.is_match(url.host_str().unwrap_or_default()) {
            return Err("its host has a placeholder, which only the path and query may".into());
        }
        let secrets = Secrets::of(&url);
        let decode = |part| percent_decode_str(part).collect::<Vec<u8>>();
        let authorization = match (url.username(), url.password()) {
            ("", None) => None,
            (user, password) => Some(basic(&decode(user), &decode(password.unwrap_or("")))),
        };
        // Neither fails on a URL with a host.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        url.set_fragment(None);
        Ok(Self {
            url,
            authorization,
            secrets,
        })
    }

    /// Adds segments to the path. The error leaves them out, because they may come from a message.
    pub(crate) fn below(&self, segments: &[&str]) -> Result<Self, &'static str> {
        let mut path = self.url.path().to_owned();
        for segment in segments {
            if segment.is_empty() || could_climb(segment) {
                return Err("cannot make the URL: a segment is empty, or could leave its place");
            }
            path = format!("{}/{}", path.trim_end_matches('/'), escape(segment));
        }
        let mut target = self.clone();
        target.url.set_path(&path);
        Ok(target)
    }

    pub(crate) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

/// The value of an `Authorization` header.
pub(crate) fn basic(user: &[u8], password: &[u8]) -> String {
    let pair = [user, password].join(&b':');
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

pub(crate) enum Route {
    /// One URL, which may have placeholders.
    Given(Target, Vec<Placeholder>),
    LookedUp {
        tenant: Pick,
        lookup: Lookup,
        edits: Vec<Edit>,
    },
}

pub(crate) struct Placeholder {
    name: String,
    pick: Pick,
    is_in_path: bool,
}

impl Route {
    pub(crate) fn fill(&mut self, name: &str, pick: Pick) {
        let Self::Given(Target { url, .. }, placeholders) = self else {
            return;
        };
        let is_in = |part| names(part).any(|found| found == name);
        let is_in_path = is_in(url.path());
        if is_in_path || url.query().is_some_and(is_in) {
            placeholders.retain(|earlier| earlier.name != name);
            placeholders.push(Placeholder {
                name: name.to_owned(),
                pick,
                is_in_path,
            });
        }
    }

    pub(crate) fn edit(&mut self, edit: Edit) {
        match self {
            Self::Given(target, _) => edit(&mut target.url),
            Self::LookedUp { edits, .. } => edits.push(edit),
        }
    }

    /// The name of a placeholder that would be sent as it stands.
    pub(crate) fn unfilled(&self) -> Option<&str> {
        let Self::Given(Target { url, .. }, placeholders) = self else {
            return None;
        };
        // In a query, escaped braces are the way to send real ones.
        let query = url.query().filter(|query| query.contains('{'));
        let mut all = names(url.path()).chain(names(query.unwrap_or_default()));
        all.find(|name| placeholders.iter().all(|filled| filled.name != *name))
    }

    pub(crate) fn depends_on_the_message(&self) -> bool {
        !matches!(self, Self::Given(_, placeholders) if placeholders.is_empty())
    }

    /// The texts of this message that choose its URL.
    pub(crate) fn texts(&self, datum: &Datum) -> Result<Vec<String>, Poison> {
        match self {
            Self::LookedUp { tenant, .. } => Ok(vec![text(tenant, datum, "tenant", false)?]),
            Self::Given(_, placeholders) => placeholders
                .iter()
                .map(|it| text(&it.pick, datum, &it.name, it.is_in_path))
                .collect(),
        }
    }

    /// The name of its partition. That may be logged, so it has no other part of the URL.
    pub(crate) fn partition(&self, datum: &Datum) -> String {
        let texts = self.texts(datum).unwrap_or_default();
        Vec::from_iter(texts.iter().map(|text| escape(text))).join("/")
    }

    /// Where a request of these messages goes.
    pub(crate) async fn target(&self, datums: &[Datum]) -> Result<Target, BoxError> {
        let mut texts = self.texts(&datums[0])?;
        for other in &datums[1..] {
            if self.texts(other)? != texts {
                warn_throttled!(
                    "a chunk has messages for several URLs, and must be split, because \
                     `partition_by` has replaced the partitioning by URL"
                );
                return Err(Split::new("the messages have different URLs").into());
            }
        }
        match self {
            Self::Given(target, placeholders) => {
                let mut target = target.clone();
                if !placeholders.is_empty() {
                    substitute(&mut target.url, placeholders, &texts);
                }
                Ok(target)
            }
            Self::LookedUp { lookup, edits, .. } => {
                let url = lookup(texts.remove(0)).await.map_err(lookup_error)?;
                // One tenant's URL may be mistyped, or the directory may be at fault.
                let mut target = Target::parse(&url).map_err(|cause| {
                    let text = format!("cannot use the URL that was looked up: {cause}");
                    Poison::new(text).kind("url").suspected()
                })?;
                edits.iter().for_each(|edit| edit(&mut target.url));
                Ok(target)
            }
        }
    }
}

fn lookup_error(error: BoxError) -> BoxError {
    match ErrorClass::of(&*error) {
        ErrorClass::Poison | ErrorClass::Suspected | ErrorClass::Skip => error,
        _ => {
            let text = format!("cannot look up the URL: {}", describe(&*error));
            NotSent::new(text, &error).into()
        }
    }
}

fn names(part: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(part)
        .filter_map(|found| Some(found.get(1)?.as_str()))
}

fn text(pick: &Pick, datum: &Datum, name: &str, is_in_path: bool) -> Result<String, Poison> {
    let text = pick(datum).unwrap_or_default();
    let fault = match text.len() {
        0 => "is missing or empty".into(),
        len if len > TEXT_LEN => format!("has {len} bytes, and the limit is {TEXT_LEN}"),
        _ if is_in_path && could_climb(&text) => {
            format!("is {text:?}, which could leave its path segment")
        }
        _ => return Ok(text),
    };
    Err(Poison::new(format!("cannot make the URL: the message's {name} {fault}")).kind("url"))
}

/// Escaping is not enough: `%2E%2E` climbs too, and some proxies unescape a slash first.
fn could_climb(segment: &str) -> bool {
    let mut pieces = segment.split(['/', '\\', ';']);
    pieces.any(|piece| matches!(piece, "." | ".."))
}

fn escape(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, RESERVED).into()
}

/// In one pass, so that a message's text is never taken for a placeholder.
fn substitute(url: &mut Url, placeholders: &[Placeholder], texts: &[String]) {
    let replace = |found: &Captures| match placeholders.iter().position(|it| it.name == found[1]) {
        Some(index) => escape(&texts[index]).into_owned(),
        None => found[0].to_owned(),
    };
    let fill = |part: &str| PLACEHOLDER.replace_all(part, replace).into_owned();
    let path = fill(url.path());
    let query = url.query().map(fill);
    url.set_path(&path);
    url.set_query(query.as_deref());
}
