//! Turns a JSON value into what PostgreSQL reads as exactly that value.
//!
//! The server checks a value that is sent as text. What is checked here is what it would cut,
//! round or guess at without an error.

mod array;
mod encoded;
mod kind;
mod number;
mod refusal;
mod text;
mod time;
mod value_type;

pub(crate) use self::encoded::Encoded;
pub(crate) use self::kind::Kind;
pub(crate) use self::refusal::Refusal;
pub(crate) use self::text::unquote;
#[cfg(feature = "mirror")]
pub(crate) use self::time::Zone;
pub(crate) use self::value_type::ValueType;
