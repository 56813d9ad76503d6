//! The wire contract between Numaflow's engine and a user-defined sink.
//!
//! Sink authors want the `udsink` crate. This one is for tools that speak the protocol.
//!
//! | Feature | Adds |
//! |---|---|
//! | `engine` | the `engine` module: the engine's end of a stream |
//! | `stubs` | tonic's generated client and server, in [`sink::v1`] |

#[cfg(feature = "engine")]
pub mod engine;
mod role;
mod server_info;

pub use prost_types::Timestamp;
pub use role::{Role, UnknownRole};
pub use server_info::{ServerInfo, ServerInfoError};

/// The directory that the engine and its sinks share in a pod.
pub const DEFAULT_SOCKET_DIR: &str = "/var/run/numaflow";
/// The variable that moves a udsink sink's files out of [`DEFAULT_SOCKET_DIR`].
pub const SOCKET_DIR_VAR: &str = "UDSINK_SOCKET_DIR";
/// The variable that names a container's [`Role`].
pub const CONTAINER_TYPE_VAR: &str = "NUMAFLOW_UD_CONTAINER_TYPE";
/// The largest frame that either side takes by default, in bytes.
pub const MAX_FRAME_SIZE: usize = 64 << 20;
/// The HTTP/2 path of the `SinkFn` call.
pub const SINK_FN_PATH: &str = "/sink.v1.Sink/SinkFn";
/// The HTTP/2 path of the `IsReady` call.
pub const IS_READY_PATH: &str = "/sink.v1.Sink/IsReady";

/// The protobuf package `metadata`.
pub mod metadata {
    include!("generated/metadata.rs");
}

/// The protobuf package `nack_options`.
pub mod nack_options {
    include!("generated/nack_options.rs");
}

/// The protobuf package `sink`.
pub mod sink {
    /// The messages of the service `sink.v1.Sink`.
    pub mod v1 {
        include!("generated/sink.v1.rs");
    }
}
