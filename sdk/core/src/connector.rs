//! Parts for writing a sink without [`batch`](crate::batch()) or [`each`](crate::each()).
//!
//! Those two adapters convert messages, act on the handler's errors and keep each key in order.
//! Most connectors need nothing else. A sink that groups messages by file, or that combines other
//! sinks, has to do that work itself. The ready-made sinks and the combinators are built from this
//! module and the rest of the public API, so a crate of your own can do all that they do.
//!
//! | To | Use |
//! |---|---|
//! | make a sinker of one function | [`from_fn`](crate::from_fn()) |
//! | send bad data to the fallback sink, and log and count it | [`Diverter`] |
//! | refuse a directory that would be deleted with the pod | [`check_durable`] |
//! | keep a key's order across the engine's retries | [`KeyOrder`] |
//! | call another sinker, or a user's closure, that may misbehave | [`guarded`], [`catch_panic`], [`catch_panic_in`] |
//! | describe errors, log without flooding, and record metrics | [`describe`], [`truncate`], [`warn_throttled!`], [`count`], [`gauge`] |
//! | show a lasting fault in Numaflow's UI | [`report_fault`] |
//! | pass a message's trace on to the destination | [`trace_headers`] |
//! | keep connections between calls | [`Connections`] |
//! | say why a sink cannot be built | [`SetupError`] |
//! | clean up at shutdown | [`Sinker::close_sink`](crate::Sinker::close_sink), [`fail_stop`] |
//!
//! ```
//! use std::sync::{Arc, Mutex};
//! use udsink::ResponseType::{FallBack, Success};
//! use udsink::connector::{Diverter, KeyOrder};
//! use udsink::{Datum, Datums, OnPoison, Outcome, convert, testing};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let table = Arc::new(Mutex::new(Vec::new()));
//! let rows = table.clone();
//! let diverter = Diverter::new("numbers", OnPoison::Fallback);
//! let sink = udsink::from_fn(async move |datums: Datums| {
//!     let convert = |datum: &Datum| diverter.convert(&convert::i64, datum);
//!     let mut converted = Vec::new();
//!     let keep = |index, datum, number| converted.push((index, datum, number));
//!     let mut order = KeyOrder::converting(datums.into_vec(), convert, keep);
//!     for (index, datum, number) in converted {
//!         rows.lock().unwrap().push(number);
//!         diverter.stored();
//!         order.settle(index, &datum, Outcome::success());
//!     }
//!     Ok(order.finish())
//! });
//! assert_eq!(testing::send(&sink, ["7", "seven"]).await.types(), [Success, FallBack]);
//! assert_eq!(*table.lock().unwrap(), [7]);
//! # }
//! ```

pub use crate::connections::{Connections, Lease};
pub use crate::datum::DecodeError;
pub use crate::error::panic::{Panic, catch as catch_panic, catch_fn as catch_panic_in};
pub use crate::error::{Diverter, Split, describe};
pub use crate::pod::check_durable;
pub use crate::server::fail_stop;
pub use crate::setup_error::SetupError;
pub use crate::sinker::{FnSink, KeyOrder, StopHandle, guarded};
pub use crate::telemetry::fault::report_fault;
pub use crate::telemetry::metrics::{count, gauge};
pub use crate::telemetry::propagation::trace_headers;
pub use crate::text::truncate;
pub use crate::warn_throttled;
