//! What an engine does with a sink's answers: the real engine, and the two that stand in for it.
//!
//! The tests in `real` need `NUMAFLOW_ENGINE`: see this crate's README.

mod dead_letters;
mod namespace;
mod pod;
mod real;
mod stand_ins;
mod table;
