//! The datum's decoder, against a real engine's bytes and against prost.

mod accessors;
mod captures;
mod oracle;
mod properties;
