//! The delivery driver against simulated services, on paused time.

mod bisect;
mod concurrency;
mod outage;
mod properties;
mod retry;
mod service;
#[expect(dead_code, reason = "the handlers' tests use the rest")]
#[path = "../handlers/support.rs"]
mod support;
