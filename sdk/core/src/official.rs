//! The official `numaflow` crate's paths, so that its users' code builds unchanged.

/// The paths that a sink written for the official `numaflow` crate imports.
///
/// They are here so that such a sink builds once its `Cargo.toml` says
/// `numaflow = { package = "udsink", .. }`. New code can take most of them from the crate's root.
/// [`Sinker`](crate::Sinker) has an example.
///
/// Two things work as they do there, and differently with an [`Outcome`](crate::Outcome): a
/// `Response` cannot say why it is a fallback, and its [`Message`](crate::Message) erases the
/// original's keys if it has none.
pub mod sink {
    pub use crate::datum::{SystemMetadata, UserMetadata};
    pub use crate::outcome::KeyValueGroup;
    pub use crate::{Message, Response, ResponseType, Server, SinkRequest, Sinker};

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
///
/// That crate's server internals are not here: [`Server`](crate::Server) does their work.
pub mod shared {
    pub use crate::{NackOptions, ServerExtras};

    /// The tag with which Numaflow's other user-defined functions drop a message. It means nothing
    /// to a sink.
    pub const DROP: &str = "U+005C__DROP__";
    /// The tag with which Numaflow's other user-defined functions hand a message back. A sink uses
    /// [`Response::nack`](crate::Response::nack).
    pub const NACK: &str = "U+005C__NACK__";
}
