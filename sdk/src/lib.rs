//! Write user-defined sinks for [Numaflow](https://numaflow.numaproj.io).
//!
//! ```no_run
//! use udsink::{Batch, BoxError, Server, convert};
//!
//! fn main() -> Result<(), BoxError> {
//!     udsink::run(async {
//!         let sink = udsink::batch(convert::i64, async |numbers: Batch<i64>| {
//!             println!("{}", numbers.values().map(|&n| i128::from(n)).sum::<i128>());
//!             Ok(())
//!         });
//!         Server::new(sink).start().await
//!     })
//! }
//! ```
//!
//! A sink is a type that implements [`Sinker`], and a [`Server`] serves it to Numaflow's engine.
//! There are several ways to make one:
//!
//! | To | Use |
//! |---|---|
//! | keep code written for the official `numaflow` crate | [`Sinker`], at the paths in [`sink`] and [`shared`] |
//! | write a whole batch at once | [`batch()`] |
//! | write a message at a time | [`each()`] |
//! | post to a URL | `sinks::Http`, with the feature `http` |
//! | index documents in OpenSearch or Elasticsearch | `sinks::OpenSearch`, with the feature `http` |
//! | write to a PostgreSQL table | `sinks::Postgres`, with the feature `postgres` |
//! | keep state, or a connection, in each of several workers | [`pool()`] |
//! | give any sinker a time-out, retries and tower layers | [`layered()`] |
//! | give each message a new value, and pass it on | [`stage()`] |
//! | choose a sink for each message | [`Router`] |
//! | send every message to several sinks | [`FanOut`] |
//! | be the primary, fallback and on-success sink with one image | [`ByRole`] |
//! | write files, print, or stream to browsers | `sinks`, with the features below |
//! | collect messages for an hour or a day | `window`, with the feature of that name |
//! | write a sink or a combinator that fits none of these | [`from_fn()`] and [`connector`] |
//!
//! # When a write fails
//!
//! Your closure, the *handler*, only has to say what went wrong. By default the sink gives each
//! call a time-out, retries those that fail, and keeps the messages of one key in order.
//!
//! | What went wrong | Return | What follows |
//! |---|---|---|
//! | The message is bad | [`Poison`] | It goes to the fallback sink, which can read [why](Datum::fallback_reason) |
//! | Either the message or the destination is at fault | [suspected](Poison::suspected) poison | It is tried again, and goes to the fallback sink only if the refusals last |
//! | The destination is overloaded | [`Throttled`] | The sink slows down, and tries again |
//! | The destination reports a time-out | [`TimedOut`] | The sink tries again in smaller calls |
//! | Nothing, but the message needs no write | [`Skip`] | It is acknowledged and counted |
//! | Anything else | any other error | The sink [tries again](Retry). If that keeps failing, it hands the message back to the engine |
//!
//! Delivery is at least once, so writes should be idempotent. [`testing`] runs any sinker without a
//! socket.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `avro` | `stages::Avro`: decodes Avro, with a schema registry |
//! | `cdc` | `cdc`: reads Debezium's change events |
//! | `csv` | `convert::csv` |
//! | `dead-letters` | `sinks::DeadLetters`: a fallback sink that saves messages to files with their reasons, for replaying later |
//! | `files` | `sinks::Files`: JSON Lines, raw lines or CSV, synced and rotated |
//! | `http` | `sinks::Http` and `sinks::OpenSearch`. Their TLS needs a C compiler |
//! | `metrics` | counts and timings, through the `metrics` facade |
//! | `mirror` | `sinks::Postgres` can mirror tables from change events |
//! | `otlp` | traces for `telemetry`, over OTLP. Its TLS needs a C compiler |
//! | `postgres` | `sinks::Postgres`. Its TLS needs a C compiler |
//! | `sse` | `sinks::Sse`: server-sent events, for browsers and `curl` |
//! | `stdout` | `sinks::Stdout`: a line for each message |
//! | `telemetry` | `telemetry::init`: logs and Prometheus metrics, in one call |
//! | `window` | `window`: durable windows, and jobs over them. It compiles SQLite, and so needs a C compiler |
//!
//! The library logs through `tracing`, and installs no subscriber or exporter unless asked to. Its
//! public API uses types from tokio 1, tower 0.5, chrono 0.4, bytes 1, serde 1, serde_json 1,
//! futures 0.3 and http 1.

pub mod convert;
#[cfg(any(
    feature = "files",
    feature = "http",
    feature = "postgres",
    feature = "sse",
    feature = "stdout"
))]
pub mod sinks;
#[cfg(feature = "avro")]
pub mod stages;

#[cfg(feature = "cdc")]
#[doc(inline)]
pub use udsink_cdc as cdc;
#[doc(inline)]
pub use udsink_core::*;
#[cfg(feature = "telemetry")]
#[doc(inline)]
pub use udsink_telemetry as telemetry;
#[cfg(feature = "window")]
#[doc(inline)]
pub use udsink_window as window;
