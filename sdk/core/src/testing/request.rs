use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};

use crate::datum::{Datum, Draft, SinkRequest, timestamp};
use crate::datum::{FALLBACK_KIND, FALLBACK_REASON, RETRY_COUNT};

/// Makes a test message with this value. Like a message on the engine's first try, it has a unique
/// id and a retry count of 0. Its event time is the current time.
/// [`Datum`](crate::Datum) has an example.
pub fn request(value: impl Into<Vec<u8>>) -> Request {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let mut draft = Draft::default();
    draft.fields.value = value.into();
    let id = format!("test-{}-0", NEXT.fetch_add(1, Ordering::Relaxed));
    Request(Form::Draft(draft.into()))
        .id(id)
        .event_time(Utc::now())
        .retry_count(0)
}

/// A message for a test, made by [`request`]. Strings and bytes convert to a `Request`, and a
/// `Request` converts to a [`Datum`] or a [`SinkRequest`]. A clone has the same id and fields, so
/// sending one simulates a redelivery.
#[derive(Debug, Clone)]
#[must_use]
pub struct Request(Form);

/// A datum is decoded only if a setter is called, since most pass through unchanged.
#[derive(Debug, Clone)]
enum Form {
    Datum(Datum),
    Draft(Box<Draft>),
}

impl Request {
    fn edit(self, change: impl FnOnce(&mut Draft)) -> Self {
        let mut draft = match self.0 {
            Form::Datum(datum) => Box::new(Draft::of(&datum)),
            Form::Draft(draft) => draft,
        };
        change(&mut draft);
        Self(Form::Draft(draft))
    }

    /// Sets the id.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.edit(|draft| draft.fields.id = id.into())
    }

    /// Sets the keys.
    pub fn keys(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|draft| draft.fields.keys = keys.into_iter().map(Into::into).collect())
    }

    /// Adds a header.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.edit(|draft| _ = draft.fields.headers.insert(name.into(), value.into()))
    }

    /// Sets the event time.
    pub fn event_time(self, time: impl Into<DateTime<Utc>>) -> Self {
        self.edit(|draft| draft.fields.event_time = Some(timestamp(time.into())))
    }

    /// Sets the watermark.
    pub fn watermark(self, time: impl Into<DateTime<Utc>>) -> Self {
        self.edit(|draft| draft.fields.watermark = Some(timestamp(time.into())))
    }

    /// Sets how often the engine has sent it before.
    pub fn retry_count(self, count: u32) -> Self {
        self.edit(|draft| draft.set_system(RETRY_COUNT, count.to_string()))
    }

    /// Sets why it was diverted, as a fallback sink sees it in [`Datum::fallback_reason`].
    pub fn fallback_reason(self, reason: impl Into<String>) -> Self {
        self.edit(|draft| draft.set_system(FALLBACK_REASON, reason.into()))
    }

    /// Sets the kind of that reason, as a fallback sink sees it in [`Datum::fallback_kind`].
    pub fn fallback_kind(self, kind: impl Into<String>) -> Self {
        self.edit(|draft| draft.set_system(FALLBACK_KIND, kind.into()))
    }

    /// Adds a value to a group of the user metadata.
    pub fn user_metadata(self, group: &str, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.edit(|draft| draft.set_user((group, key), value))
    }

    /// Adds a value to a group of the system metadata.
    pub fn system_metadata(self, group: &str, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.edit(|draft| draft.set_system((group, key), value))
    }
}

macro_rules! from_value {
    ($($value:ty),*) => {$(
        impl From<$value> for Request {
            fn from(value: $value) -> Self {
                request(value)
            }
        }
    )*};
}

from_value!(&str, String, &[u8], Vec<u8>);

impl From<Datum> for Request {
    fn from(datum: Datum) -> Self {
        Self(Form::Datum(datum))
    }
}

impl From<Request> for Datum {
    fn from(request: Request) -> Self {
        match request.0 {
            Form::Datum(datum) => datum,
            Form::Draft(draft) => draft.finish(),
        }
    }
}

impl From<Request> for SinkRequest {
    fn from(request: Request) -> Self {
        Datum::from(request).into()
    }
}
