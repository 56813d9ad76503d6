use std::env;

use udsink::{BoxError, ByRole, Server, sinks::DeadLetters};

fn main() -> Result<(), BoxError> {
    // An error from here also shows in `kubectl describe pod` and in Numaflow's UI.
    udsink::run(async {
        // Logs and metrics, as RUST_LOG, LOG_FORMAT and METRICS_LISTEN say.
        let _telemetry = udsink::telemetry::init()?;

        let primary = async || Ok({{library}}::sink());
        // Keeps each message that the primary sink refuses, with the reason.
        let fallback = async || {
            let dir = env::var_os("DEAD_LETTERS_DIR").unwrap_or("dead-letters".into());
            Ok(DeadLetters::new(dir)?.rotate_at(100 << 20))
        };

        // One program is both sinks. Numaflow tells each container which one to be.
        let sinks = ByRole::primary(primary).fallback(fallback);
        Server::new(sinks.build().await?).start().await
    })
}
