//! The protobuf package `nack_options`.

include!("generated/nack_options.rs");
