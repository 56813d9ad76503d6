use std::collections::BTreeMap;
use std::{fmt, sync::Arc};

use super::wire::{all, last, pair, text};

pub(super) const SYSTEM: u32 = 2;
pub(super) const USER: u32 = 3;

/// The group and key of the retry count.
pub(crate) const RETRY_COUNT: (&str, &str) = ("sink", "retry_count");
/// The group and key under which a fallback sink's server adds the reason.
pub(crate) const FALLBACK_REASON: (&str, &str) = ("udsink", "fallback_reason");
/// The same for the reason's kind.
pub(crate) const FALLBACK_KIND: (&str, &str) = ("udsink", "fallback_kind");
/// The group and key under which a stage leaves the identity of the message that it was given.
pub(super) const STAGED_IDENTITY: (&str, &str) = ("udsink_stage", "identity");

/// The encoded `Metadata` message, which stays undecoded because few sinks read it.
pub(super) type Encoded = Option<Arc<[u8]>>;

macro_rules! metadata {
    ($(#[$doc:meta])* $name:ident, $field:expr) => {
        $(#[$doc])*
        #[derive(Clone, Default)]
        pub struct $name(pub(super) Encoded);

        impl $name {
            /// Metadata with no groups.
            pub fn new() -> Self {
                Self::default()
            }

            /// The groups' names, sorted.
            pub fn groups(&self) -> Vec<String> {
                self.decoded().into_keys().map(str::to_owned).collect()
            }

            /// A group's keys, sorted. There are none if the group is absent.
            pub fn keys(&self, group: &str) -> Vec<String> {
                let group = self.decoded().remove(group).unwrap_or_default();
                group.into_keys().map(str::to_owned).collect()
            }

            /// A value, which is empty if the group or the key is absent.
            pub fn value(&self, group: &str, key: &str) -> Vec<u8> {
                find(self.parts(), $field, (group, key)).unwrap_or_default().to_vec()
            }

            pub(super) fn parts(&self) -> impl Iterator<Item = &[u8]> + Clone {
                self.0.as_deref().into_iter()
            }

            pub(super) fn decoded(&self) -> BTreeMap<&str, BTreeMap<&str, &[u8]>> {
                let groups = self.parts().flat_map(|part| all(part, $field));
                let entries = |group| entries(group).map(|(key, value)| (text(key), value));
                groups.map(|group| (text(last(group, 1)), entries(group).collect())).collect()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.decoded() == other.decoded()
            }
        }

        impl Eq for $name {}

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.decoded()).finish()
            }
        }
    };
}

metadata!(
    /// Groups of keys and values that earlier vertices attached to a message.
    ///
    /// ```
    /// use udsink::{Datum, testing};
    ///
    /// let datum = Datum::from(testing::request("tea").user_metadata("audit", "user", "ann"));
    /// assert_eq!(datum.user_metadata().value("audit", "user"), b"ann");
    /// ```
    ///
    /// An absent value reads as an empty one, as in the official crate. [`keys`](Self::keys) tells
    /// them apart.
    UserMetadata,
    USER
);
metadata!(
    /// Groups of keys and values that the engine attached to a message.
    ///
    /// The known ones have typed accessors, such as [`Datum::retry_count`](crate::Datum::retry_count)
    /// and [`Datum::trace_parent`](crate::Datum::trace_parent). In a fallback sink the server adds the
    /// group `udsink`, which holds the [reason](crate::Datum::fallback_reason) and its kind.
    SystemMetadata,
    SYSTEM
);

/// Copies the occurrences of a request's metadata field, so that they pin no receive buffer.
pub(super) fn copy<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Encoded {
    // Protobuf merges messages by concatenation.
    let parts: Vec<_> = parts.collect();
    (!parts.is_empty()).then(|| parts.concat().into())
}

pub(super) fn retry_count<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Option<u32> {
    parse_count(find(parts, SYSTEM, RETRY_COUNT)?)
}

#[inline]
pub(super) fn parse_count(digits: &[u8]) -> Option<u32> {
    match digits {
        b"0" => Some(0),
        _ => text(digits).parse().ok(),
    }
}

pub(super) fn staged_identity<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Option<[u8; 32]> {
    find(parts, SYSTEM, STAGED_IDENTITY)?.try_into().ok()
}

pub(super) fn fallback_reason<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Option<&'a str> {
    str::from_utf8(find(parts, SYSTEM, FALLBACK_REASON)?).ok()
}

pub(super) fn fallback_kind<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Option<&'a str> {
    str::from_utf8(find(parts, SYSTEM, FALLBACK_KIND)?).ok()
}

pub(super) fn trace_parent<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Option<&'a str> {
    trace_header(parts, "traceparent")
}

pub(super) fn trace_state<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Option<&'a str> {
    trace_header(parts, "tracestate").filter(|state| !state.is_empty())
}

/// Both headers come from one group, since a state belongs to its parent.
fn trace_header<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone, name: &str) -> Option<&'a str> {
    let of = |group, name| find(parts.clone(), SYSTEM, (group, name));
    let mut groups = ["tracing_udf", "tracing"].into_iter();
    let group = groups.find(|group| of(group, "traceparent").is_some())?;
    str::from_utf8(of(group, name)?).ok()
}

/// Reads the lowest bit of the flags, in `version-trace-parent-flags`.
pub(super) fn is_sampled(trace_parent: &str) -> bool {
    let flags = trace_parent.split('-').nth(3).unwrap_or_default();
    u8::from_str_radix(flags, 16).is_ok_and(|flags| flags & 1 == 1)
}

/// Of two entries with one key, the later counts.
fn find<'a>(
    parts: impl Iterator<Item = &'a [u8]>,
    field: u32,
    (group, key): (&str, &str),
) -> Option<&'a [u8]> {
    let groups = parts.flat_map(|part| all(part, field));
    let group = groups
        .filter(|entry| last(entry, 1) == group.as_bytes())
        .last()?;
    let found = entries(group).filter(|entry| entry.0 == key.as_bytes());
    found.last().map(|entry| entry.1)
}

fn entries(group: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    all(group, 2).flat_map(|values| all(values, 1)).map(pair)
}
