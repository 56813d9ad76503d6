//! `sinks::OpenSearch`, against a mock and against a real server.

mod real_server;
mod replies;
mod requests;
mod support;
