//! `Windowed` and `split_reduce`, in process. The crate `crash-test` has the tests that need a process.
#![cfg(feature = "window")]

mod window_cap;
mod window_delivery;
mod window_event_time;
mod window_format;
mod window_intake;
mod window_jobs;
mod window_rig;
mod window_rules;
mod window_stop;
