//! The wire contract between Numaflow's engine and a user-defined sink.
//!
//! Sink authors want the `udsink` crate. This one is for tools that speak the protocol.
//!
//! | Feature | Adds |
//! |---|---|
//! | `engine` | the `engine` module: the engine's end of a stream |
//! | `stubs` | tonic's generated client and server, in [`sink::v1`] |

mod contract;
#[cfg(feature = "engine")]
pub mod engine;
pub mod metadata;
pub mod nack_options;
mod role;
mod server_info;
pub mod sink;

pub use contract::{
    CONTAINER_TYPE_VAR, DEFAULT_SOCKET_DIR, IS_READY_PATH, MAX_FRAME_SIZE, SINK_FN_PATH,
    SOCKET_DIR_VAR,
};
pub use prost_types::Timestamp;
pub use role::{Role, UnknownRole};
pub use server_info::{ServerInfo, ServerInfoError};
