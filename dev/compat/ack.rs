//! A sink that only acknowledges, built on each Rust SDK to compare what they cost.

use numaflow::sink::{Response, Server, SinkRequest, Sinker};
use tokio::sync::mpsc::Receiver;

struct Ack;

#[async_trait::async_trait]
impl Sinker for Ack {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            responses.push(Response::ok(request.id));
        }
        responses
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    Server::new(Ack).start().await
}
