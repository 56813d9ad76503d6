//! `sinks::OpenSearch`, against a mock and against a real server.

mod client;
mod pipelines;
mod real_server;
mod replies;
mod requests;
mod support;
