//! `sinks::Http`, against servers on real sockets.

mod bodies;
mod connections;
mod redirects;
mod replies;
mod secrets;
mod support;
mod tokens;
mod urls;
