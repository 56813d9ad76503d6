//! The stage, in front of a sink that keeps what it gets, with a registry on a real socket.

mod debezium;
mod limits;
mod registry;
mod support;
mod values;
