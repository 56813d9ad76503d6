//! The protobuf package `sink`.

/// The messages of the service `sink.v1.Sink`.
pub mod v1 {
    include!("generated/sink.v1.rs");
}
