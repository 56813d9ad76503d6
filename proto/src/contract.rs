//! The fixed names and sizes of the protocol.

/// The directory that the engine and its sinks share in a pod.
pub const DEFAULT_SOCKET_DIR: &str = "/var/run/numaflow";
/// The variable that moves a udsink sink's files out of [`DEFAULT_SOCKET_DIR`].
pub const SOCKET_DIR_VAR: &str = "UDSINK_SOCKET_DIR";
/// The variable that names a container's [`Role`](crate::Role).
pub const CONTAINER_TYPE_VAR: &str = "NUMAFLOW_UD_CONTAINER_TYPE";
/// The largest frame that either side takes by default, in bytes.
pub const MAX_FRAME_SIZE: usize = 64 << 20;
/// The HTTP/2 path of the `SinkFn` call.
pub const SINK_FN_PATH: &str = "/sink.v1.Sink/SinkFn";
/// The HTTP/2 path of the `IsReady` call.
pub const IS_READY_PATH: &str = "/sink.v1.Sink/IsReady";
