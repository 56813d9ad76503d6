//! What became of a message, and which outcomes a role may give.

mod message;
#[expect(clippy::module_inception, reason = "one type a file")]
mod outcome;
mod outcomes;
mod response;
mod role;

pub(crate) use message::wire_groups;
pub use message::{KeyValueGroup, Message};
pub(crate) use outcome::Kind;
pub use outcome::Outcome;
pub use outcomes::Outcomes;
pub use response::{NackOptions, Response, ResponseType};
pub(crate) use role::enforce_role;
