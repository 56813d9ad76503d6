//! `sinks::Http`, against servers on real sockets.

mod bodies;
mod client;
mod connections;
mod doubt;
mod redirects;
mod refusals;
mod replies;
mod secrets;
mod stage;
mod support;
mod tokens;
mod urls;
