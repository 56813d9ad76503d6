//! The engine's end of a stream, for tools that drive a sink.
//!
//! Nothing here has a time limit, because the engine has none.
//!
//! ```no_run
//! use udsink_proto::engine::Connection;
//! use udsink_proto::sink::v1::sink_request::Request;
//!
//! # async fn drive() -> Result<(), Box<dyn std::error::Error>> {
//! let connection = Connection::open("/var/run/numaflow/sink.sock").await?;
//! let mut stream = connection.stream().await?;
//! let request = Request { id: "1".into(), ..Request::default() };
//! let results = stream.exchange(vec![request]).await?;
//! # Ok(()) }
//! ```

mod breach;
mod connection;
pub mod frame;
mod stream;

pub use breach::{Breach, align};
pub use connection::Connection;
pub use stream::Stream;
