//! A sink that streams messages to browsers. Use it through the crate `udsink`, with its feature
//! `sse`.
//!
//! Each event is framed once, into one buffer that every client reads at its own pace. So a client
//! has no queue to grow, and the sink never waits for one.
//!
//! `sink` publishes to `events`. `serve` accepts connections, `routes` turns one into a
//! `subscriber`, and that reads the events.

mod builder;
mod client;
mod descriptors;
mod events;
mod host;
mod pending;
mod routes;
mod serve;
mod shared;
mod sink;
mod socket;
mod subscriber;

pub use builder::SseBuilder;
pub use client::SseClient;
#[doc(no_inline)]
pub use http::StatusCode;
pub use sink::Sse;
