//! The adapters and combinators, in process and on paused time.

mod batch;
mod bridge;
mod close;
mod convert;
mod each;
mod fan_out;
mod globs;
mod layers;
mod pool;
mod properties;
mod reasons;
mod router;
mod support;
mod testing;
