//! Converters turn a message's bytes into the value that a handler wants.
//!
//! A converter runs before the handler. Bytes that do not parse will not parse on a retry either,
//! so a message that the converter refuses is [`Poison`](crate::Poison): it goes to the fallback
//! sink with the reason, and the rest of its batch goes on.
//!
//! ```
//! use udsink::ResponseType::{FallBack, Success};
//! use udsink::{Item, convert, testing};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     cents: u64,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let sink = udsink::each(convert::json, async |order: Item<Order>| {
//!     Ok(println!("{}", order.value.cents))
//! });
//! let outcomes = testing::send(&sink, [r#"{"cents": 450}"#, r#"{"cents": -1}"#]).await;
//! assert_eq!(outcomes.types(), [Success, FallBack]);
//! # }
//! ```
//!
//! | For | Use |
//! |---|---|
//! | the value as it is | [`bytes()`] |
//! | text, or a number written as text | [`utf8`], [`i64()`], [`f64()`] |
//! | a serde type | [`json`] |
//! | JSON as CSV text | `csv`, or `Table` and `CsvHeader` for many messages under one header, with the feature `csv` |
//! | a check, or another step | [`Convert`] |
//! | the operator's choice | [`Converters`] |
//! | keys, headers or another format | any function from `&Datum` to a `Result`, or a closure in [`from_fn`] |
//!
//! # Your own converter
//!
//! Return [`Skip`](crate::Skip) for a message that needs no write, such as a tombstone. After
//! [`Throttled`](crate::Throttled), [`TimedOut`](crate::TimedOut) or a panic, the message is
//! converted again later. **Any other error is poison.** A converter must not block, so work that
//! waits, such as a look-up in a schema registry, belongs in a [stage](crate::stage()).
//!
//! # Kinds
//!
//! A parser's error may quote the value, so logs and metrics show only its
//! [kind](crate::Poison::kind). The converters of this module use these:
//!
//! | Kind | The value |
//! |---|---|
//! | `invalid_utf8` | is not UTF-8 |
//! | `invalid_number` | is not a number of the wanted type |
//! | `invalid_json` | is not JSON |
//! | `schema_registry` | is not JSON, and looks like a schema registry's format |
//! | `unexpected_json` | lacks a field, or has a value of another type than the wanted one |
//! | `unknown_column` | has a field for which a CSV header has no column |
//! | `duplicate_column` | has two fields that belong in the same CSV column |
//! | `too_large` | would make too many columns or cells |

mod named;

#[doc(inline)]
pub use udsink_core::convert::*;
#[cfg(feature = "csv")]
#[doc(inline)]
pub use udsink_files::convert::*;

pub use self::named::{Converters, UnknownConverter};
