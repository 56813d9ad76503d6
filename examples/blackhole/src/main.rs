//! Acknowledges every message and keeps none: the least that a sink can cost.

use udsink::{BoxError, Server, convert};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        Server::new(udsink::batch(convert::bytes, async |_| Ok(())))
            .start()
            .await
    })
}
