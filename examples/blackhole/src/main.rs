//! Acknowledges every message and keeps none: the least that a sink can cost.

use udsink::{BoxError, Server, convert};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    Server::new(udsink::batch(convert::bytes, async |_| Ok(())))
        .start()
        .await
}
