use udsink::{BoxError, Server};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // The SDK logs why a message went to the fallback sink.
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    log.with_ansi(false).init();

    let sink = {{library}}::sink();
    Server::new(sink).start().await
}
