//! The delivery driver against simulated destinations, on paused time.

mod budget;
mod concurrency;
mod engine;
mod halving;
mod model;
mod outage;
mod partitions;
mod retry;
mod simulation;
#[expect(dead_code, reason = "the handlers' tests use the rest")]
#[path = "../handlers/support.rs"]
mod support;
mod timeout;
