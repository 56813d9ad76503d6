//! Converters turn a message's bytes into the value that a handler wants.
//!
//! Bytes that do not parse will not parse on a retry either, so a handler that parses them itself
//! must take care not to block the vertex for ever. Give the adapter a converter instead. It runs
//! before the handler, and a message that it refuses is [`Poison`](crate::Poison): it goes to the
//! fallback sink with the reason, and the rest of its batch goes on.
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
//! | keys, headers or another format | any function from `&Datum` to a `Result` |
//!
//! # Traps
//!
//! - **Every error of a converter is poison.** What may work the next time, such as a look-up in a
//!   schema registry, belongs in the handler.
//! - A converter runs on the async thread, so it must not block.
//! - The error's text reaches the log and the dead letters, and serde's may quote the value.

mod chain;
#[cfg(feature = "csv")]
mod csv;
#[cfg(feature = "csv")]
mod csv_header;
mod named;
#[cfg(feature = "csv")]
mod names;
#[cfg(feature = "csv")]
mod table;
mod value;

pub use ::bytes::Bytes;

pub use self::chain::{Boxed, Convert, boxed, from_fn};
pub use self::named::{Converters, UnknownConverter};
pub use self::value::{bytes, f64, i64, json, parse_json, utf8};
#[cfg(feature = "csv")]
pub use self::{csv::csv, csv_header::CsvHeader, table::Table};
