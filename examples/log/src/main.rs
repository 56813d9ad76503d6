//! Prints each message. It works in any role.

use std::io::{self, Write};

use tokio::sync::mpsc::Receiver;
use udsink::{BoxError, Response, Role, Server, SinkRequest, Sinker};

struct Log(Role);

#[udsink::async_trait]
impl Sinker for Log {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            let (role, keys) = (self.0, &request.keys);
            // Escaped, so that a value can neither forge a line nor drive the terminal.
            let value = printable(&request.value);
            // Unlike `println!`, this does not panic if stdout is closed.
            responses.push(
                match writeln!(io::stdout(), "{role} sink got {keys:?} {value}") {
                    Ok(()) => Response::ok(request.id),
                    Err(error) => Response::failure(request.id, error.to_string()),
                },
            );
        }
        responses
    }
}

fn printable(value: &[u8]) -> String {
    match str::from_utf8(value) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => value.escape_ascii().to_string(),
    }
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        Server::new(Log(Role::from_env())).start().await
    })
}
