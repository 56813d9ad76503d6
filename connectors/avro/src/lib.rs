//! A stage that turns Avro from a schema registry into JSON.
//!
//! Use it through the crate `udsink`, with its feature `avro`.

mod decode;
mod logical;
mod parse;
mod registry;
mod schema;
mod stage;

pub use stage::Avro;
