//! The official `numaflow` crate's paths, so that its users' code builds unchanged.

/// The paths that a sink written for the official `numaflow` crate imports.
pub mod sink {
    pub use crate::{
        KeyValueGroup, Message, Response, ResponseType, Server, SinkRequest, Sinker,
        SystemMetadata, UserMetadata,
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
}

/// The rest of what a sink written for the official `numaflow` crate imports.
pub mod shared {
    pub use crate::{NackOptions, ServerExtras};

    /// The tag with which Numaflow's other user-defined functions drop a message. It means nothing
    /// to a sink.
    pub const DROP: &str = "U+005C__DROP__";
    /// The tag with which Numaflow's other user-defined functions hand a message back. A sink uses
    /// [`Response::nack`](crate::Response::nack).
    pub const NACK: &str = "U+005C__NACK__";
}
