//! The scripted sink as a process, in any role. Its argument is the directory of its journal.

use udsink::{BoxError, Server};
use udsink_engine_test::scripted;
use udsink_proto::Role;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let dir = std::env::args_os()
        .nth(1)
        .ok_or("name a directory for the journal")?;
    Server::new(scripted(Role::from_env(), dir.into()))
        .start()
        .await
}
