//! Change data capture: the events of Debezium's PostgreSQL connector, as typed changes.
//!
//! [`change`] is a converter for any sink. It reads Kafka Connect's JSON, with or without schemas,
//! and the JSON that the Avro stage makes.
//!
//! ```
//! use udsink::ResponseType::Success;
//! use udsink::cdc::{self, Change, ColumnType, Operation, Value};
//! use udsink::{Batch, testing};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let sink = udsink::batch(cdc::change, async |changes: Batch<Change>| {
//!     let change = &changes.first().value;
//!     assert_eq!((change.operation(), change.table()), (Operation::Insert, "customers"));
//!     let born = change.field("born").expect("a column");
//!     assert_eq!(born.value(ColumnType::Date)?, Value::Date("1990-02-28".into()));
//!     Ok(())
//! });
//!
//! let event = r#"{"op":"c","source":{"table":"customers","lsn":8},"after":{"id":1,"born":7363}}"#;
//! let tombstone = "";
//! assert_eq!(testing::send(&sink, [event, tombstone]).await.types(), [Success; 2]);
//! # }
//! ```
//!
//! Events can come again, and out of order. A [`History`] for each row tells which ones to apply.
//!
//! Two ready-made sinks are built on this: `sinks::Postgres::mirror`, with the feature `mirror`, and
//! `indexes` for OpenSearch, with the feature `http`.

mod change;
mod decimal;
mod decode;
mod event;
mod fault;
mod history;
mod outdated;
mod placeholder;
mod position;
mod schema;
#[cfg(feature = "opensearch")]
mod search;
mod text;
mod time;
mod value;

pub use change::{Change, Field, Key, Operation};
pub use event::change;
pub use history::History;
pub use outdated::OutdatedWatch;
pub use position::Position;
#[cfg(feature = "opensearch")]
pub use search::{IndexedChange, indexes};
pub use value::{ColumnType, Value};
