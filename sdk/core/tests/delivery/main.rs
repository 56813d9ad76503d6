//! The delivery driver against simulated destinations, on paused time.

mod budget;
mod concurrency;
mod converting;
mod doubt;
mod engine;
mod halving;
mod model;
mod outage;
mod partitions;
mod retry;
mod simulation;
mod stages;
#[path = "../handlers/support.rs"]
mod support;
mod tenants;
mod timeout;
mod wrappers;
