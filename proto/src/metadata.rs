//! The protobuf package `metadata`.

include!("generated/metadata.rs");
