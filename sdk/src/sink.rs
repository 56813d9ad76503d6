//! The paths that a sink written for the official `numaflow` crate imports.

pub use crate::{
    KeyValueGroup, Message, Response, ResponseType, Server, SinkRequest, Sinker, SystemMetadata,
    UserMetadata,
};

/// The primary sink's socket in a pod.
pub const SOCK_ADDR: &str = "/var/run/numaflow/sink.sock";
/// The primary sink's server-info file in a pod.
pub const SERVER_INFO_FILE: &str = "/var/run/numaflow/sinker-server-info";
/// The fallback sink's socket in a pod.
pub const FB_SOCK_ADDR: &str = "/var/run/numaflow/fb-sink.sock";
/// The fallback sink's server-info file in a pod.
pub const FB_SERVER_INFO_FILE: &str = "/var/run/numaflow/fb-sinker-server-info";
/// The on-success sink's socket in a pod.
pub const ONS_SOCK_ADDR: &str = "/var/run/numaflow/ons-sink.sock";
/// The on-success sink's server-info file in a pod.
pub const ONS_SERVER_INFO_FILE: &str = "/var/run/numaflow/ons-sinker-server-info";
