use std::borrow::Cow;
use std::collections::HashMap;
use std::{fmt, sync::Arc};

use super::{Message, NackOptions, Response, ResponseType};
use crate::text::truncate;

/// One error often goes out with every message of a batch, and may itself quote them all.
const ERROR_LEN: usize = 4096;

/// What became of one message. It is like a [`Response`] without the id, but can hold only the
/// data that belongs to its type.
///
/// The default is success. `()` converts to success, and a [`Message`] converts to on-success.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome(pub(crate) Kind);

/// The rare payloads are boxed, to keep a batch's outcomes small.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Success,
    OnSuccess(Option<Box<Message>>),
    Serve(Option<Box<[u8]>>),
    Fallback(Option<Arc<Reason>>),
    Nack(Box<(Option<NackOptions>, HashMap<String, String>)>),
    Failure(Arc<str>),
}

/// Why a message goes to the fallback sink.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Reason {
    text: Option<Arc<str>>,
    kind: Option<Cow<'static, str>>,
}

fn text(error: impl fmt::Display) -> Arc<str> {
    truncate(&error.to_string(), ERROR_LEN).into()
}

impl Outcome {
    /// See [`Response::ok`].
    pub fn success() -> Self {
        Self(Kind::Success)
    }

    /// See [`Response::failure`]. The text is cut at 4 KiB.
    pub fn failure(error: impl fmt::Display) -> Self {
        Self(Kind::Failure(text(error)))
    }

    /// See [`Response::fallback`].
    pub fn fallback() -> Self {
        Self(Kind::Fallback(None))
    }

    /// A [`fallback`](Self::fallback) that says why. The fallback sink can read the first 1 KiB of
    /// the reason. The reason may quote the payload, because it stays out of the ordinary logs.
    pub fn fallback_because(reason: impl fmt::Display) -> Self {
        let text = Some(text(reason));
        Self(Kind::Fallback(Some(Arc::new(Reason { text, kind: None }))))
    }

    /// A fallback whose reason was read from a file, where an empty part stands for none.
    pub(crate) fn fallback_from(text: &str, kind: &str) -> Self {
        if text.is_empty() && kind.is_empty() {
            return Self::fallback();
        }
        let reason = Reason {
            text: (!text.is_empty()).then(|| text.into()),
            kind: (!kind.is_empty()).then(|| kind.to_owned().into()),
        };
        Self(Kind::Fallback(Some(Arc::new(reason))))
    }

    /// Gives a fallback a *kind*: a short label for its reason that is safe to log, as with
    /// [`Poison::kind`](crate::Poison::kind). Any other outcome stays as it is.
    #[must_use]
    pub fn with_kind(mut self, kind: &'static str) -> Self {
        if let Kind::Fallback(reason) = &mut self.0 {
            Arc::make_mut(reason.get_or_insert_default()).kind = Some(kind.into());
        }
        self
    }

    /// The kind of a fallback's reason, if it was given one.
    pub fn reason_kind(&self) -> Option<&str> {
        match &self.0 {
            Kind::Fallback(Some(reason)) => reason.kind.as_deref(),
            _ => None,
        }
    }

    /// See [`Response::serve`]. With `None`, the original value is served.
    pub fn serve(payload: Option<Vec<u8>>) -> Self {
        Self(Kind::Serve(payload.map(Vec::into_boxed_slice)))
    }

    /// See [`Response::on_success`], also for the engine version that it needs.
    pub fn on_success(message: Option<Message>) -> Self {
        Self(Kind::OnSuccess(message.map(Box::new)))
    }

    /// See [`Response::nack`]. It becomes a failure unless the manifest allows nacks.
    pub fn nack(options: Option<NackOptions>) -> Self {
        Self::nack_with_map(options, HashMap::new())
    }

    /// A [`nack`](Self::nack) with a `nack_map`: settings that only the source understands.
    pub fn nack_with_map(options: Option<NackOptions>, nack_map: HashMap<String, String>) -> Self {
        Self(Kind::Nack(Box::new((options, nack_map))))
    }

    /// What the engine is to do.
    pub fn response_type(&self) -> ResponseType {
        match self.0 {
            Kind::Success => ResponseType::Success,
            Kind::OnSuccess(_) => ResponseType::OnSuccess,
            Kind::Serve(_) => ResponseType::Serve,
            Kind::Fallback(_) => ResponseType::FallBack,
            Kind::Nack(_) => ResponseType::Nack,
            Kind::Failure(_) => ResponseType::Failure,
        }
    }

    /// A failure's text.
    pub fn error(&self) -> Option<&str> {
        match &self.0 {
            Kind::Failure(text) => Some(text),
            _ => None,
        }
    }

    /// A fallback's reason, if it was given one.
    pub fn reason(&self) -> Option<&str> {
        match &self.0 {
            Kind::Fallback(Some(reason)) => reason.text.as_deref(),
            _ => None,
        }
    }

    /// The new message for the on-success sink.
    pub fn message(&self) -> Option<&Message> {
        match &self.0 {
            Kind::OnSuccess(message) => message.as_deref(),
            _ => None,
        }
    }

    /// The reply for the serving store.
    pub fn serve_response(&self) -> Option<&[u8]> {
        match &self.0 {
            Kind::Serve(payload) => payload.as_deref(),
            _ => None,
        }
    }

    /// A nack's options.
    pub fn nack_options(&self) -> Option<&NackOptions> {
        match &self.0 {
            Kind::Nack(nack) => nack.0.as_ref(),
            _ => None,
        }
    }

    /// A nack's `nack_map`.
    pub fn nack_map(&self) -> Option<&HashMap<String, String>> {
        match &self.0 {
            Kind::Nack(nack) => Some(&nack.1),
            _ => None,
        }
    }

    /// Whether the engine will send the message again.
    #[inline]
    pub fn is_failure(&self) -> bool {
        matches!(self.0, Kind::Failure(_))
    }

    /// Combines this with another sink's outcome for the same message, as a
    /// [`FanOut`](crate::FanOut) does.
    ///
    /// The outcome that comes first in this list wins: failure, nack, fallback, serve, on-success,
    /// success. If both are of one type, `self` stays, except that a fallback with a reason
    /// replaces one without.
    ///
    /// ```
    /// use udsink::Outcome;
    ///
    /// let mut outcome = Outcome::fallback();
    /// outcome.merge(Outcome::success());
    /// outcome.merge(Outcome::fallback_because("too long"));
    /// assert_eq!(outcome.reason(), Some("too long"));
    /// ```
    pub fn merge(&mut self, other: Self) {
        let rank = |outcome: &Self| match outcome.0 {
            Kind::Success => 0,
            Kind::OnSuccess(_) => 1,
            Kind::Serve(_) => 2,
            Kind::Fallback(None) => 3,
            Kind::Fallback(_) => 4,
            Kind::Nack(_) => 5,
            Kind::Failure(_) => 6,
        };
        if rank(&other) > rank(self) {
            *self = other;
        }
    }

    /// The engine erases the keys of a new message that has none, which nobody expects.
    #[inline]
    pub(crate) fn keep_keys<'a, I>(&mut self, original: impl FnOnce() -> I)
    where
        I: Iterator<Item = &'a str>,
    {
        if let Kind::OnSuccess(Some(message)) = &mut self.0 {
            let original = || original().map(str::to_owned).collect();
            message.keys.get_or_insert_with(original);
        }
    }

    pub(crate) fn into_response(self, id: String) -> Response {
        let mut response = Response::of(id, self.response_type());
        match self.0 {
            Kind::Success | Kind::Fallback(_) => {}
            Kind::OnSuccess(message) => response.on_success_msg = message.map(|message| *message),
            Kind::Serve(payload) => response.serve_response = payload.map(Vec::from),
            Kind::Nack(nack) => response.nack_options = nack.0,
            Kind::Failure(text) => response.err = Some(text.to_string()),
        }
        response
    }
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::success()
    }
}

impl From<Message> for Outcome {
    fn from(message: Message) -> Self {
        Self::on_success(Some(message))
    }
}

impl From<Response> for Outcome {
    fn from(response: Response) -> Self {
        match response.response_type {
            ResponseType::Success => Self::success(),
            ResponseType::Failure => Self::failure(response.err.unwrap_or_default()),
            ResponseType::FallBack => Self::fallback(),
            ResponseType::Serve => Self::serve(response.serve_response),
            ResponseType::Nack => Self::nack(response.nack_options),
            ResponseType::OnSuccess => Self::on_success(response.on_success_msg.map(|mut new| {
                // Absent keys erase the original's here, even inside an adapter.
                new.keys.get_or_insert_default();
                new
            })),
        }
    }
}
