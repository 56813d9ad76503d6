//! The adapters and combinators, in process and on paused time.

mod batch;
mod convert;
mod each;
mod fan_out;
mod layers;
mod pool;
mod properties;
mod router;
mod support;
mod testing;
