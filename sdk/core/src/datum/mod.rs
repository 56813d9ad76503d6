//! A message as a view of the received bytes.

mod check;
#[expect(clippy::module_inception, reason = "one type a file")]
mod datum;
mod edit;
mod fingerprint;
mod identity;
mod metadata;
mod numbers;
mod owned;
mod restate;
mod time;
pub(crate) mod wire;

pub use datum::Datum;
pub(crate) use edit::Draft;
pub use fingerprint::Fingerprint;
pub use identity::Identity;
pub(crate) use metadata::{FALLBACK_KIND, FALLBACK_REASON, RETRY_COUNT};
pub use metadata::{SystemMetadata, UserMetadata};
pub use owned::SinkRequest;
pub(crate) use time::timestamp;
pub use wire::DecodeError;
