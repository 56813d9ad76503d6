//! Ready-made sinks, for destinations that need no code of your own.
//!
//! A file or a stream looks like a few lines in a handler, until a crash tears a record, two replicas
//! write at once, or a client stops reading. These sinks have that worked out. For any other
//! destination, start from [`batch`](crate::batch()) or [`each`](crate::each()).
//!
//! | To | Use | Feature | Success means |
//! |---|---|---|---|
//! | store JSON Lines, raw lines or CSV | `Files` | `files` | synced to the disk |
//! | post to a webhook or a bulk API | `Http` | `http` | accepted by the endpoint |
//! | write to OpenSearch or Elasticsearch | `OpenSearch` | `http` | accepted by the index |
//! | write to a PostgreSQL table | `Postgres` | `postgres` | committed |
//! | keep what a vertex diverts, to replay it | `DeadLetters` | `dead-letters` | synced to the disk |
//! | print a line for each message | `Stdout` | `stdout` | flushed |
//! | show messages live, in a browser | `Sse` | `sse` | offered: **best effort** |
//!
//! Each is a [`Sinker`](crate::Sinker), so it can be served as it is or be a branch of a
//! [`FanOut`](crate::FanOut) or a [`Router`](crate::Router). An *encoder* is any
//! [converter](crate::convert) that gives `String`, `Vec<u8>` or `Bytes`. Write a closure in
//! [`convert::from_fn`](crate::convert::from_fn()), which settles its error type.
//!
//! An encoder can [`Skip`](crate::Skip) a message. A message that the encoder or the sink refuses
//! is poison: it goes to the fallback sink with the reason, within the
//! [budget for diverting](crate::OnPoison).
//!
//! They use only the public API, so their source shows how to write a [connector](crate::connector).

#[doc(inline)]
pub use udsink_core::connector::SetupError;
#[cfg(any(feature = "files", feature = "stdout"))]
#[doc(inline)]
pub use udsink_files::sinks::*;
#[cfg(feature = "http")]
#[doc(inline)]
pub use udsink_http::sinks::*;
#[cfg(feature = "http")]
#[doc(no_inline)]
pub use udsink_http::sinks::{HeaderMap, Method, StatusCode, Url};
#[cfg(feature = "postgres")]
#[doc(inline)]
pub use udsink_postgres::*;
#[cfg(feature = "sse")]
#[doc(inline)]
pub use udsink_sse::*;
