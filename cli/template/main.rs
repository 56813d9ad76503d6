use udsink::{BoxError, Server};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Logs and metrics, as RUST_LOG, LOG_FORMAT and METRICS_LISTEN say.
    let _telemetry = udsink::telemetry::init()?;

    let sink = {{library}}::sink();
    Server::new(sink).start().await
}
