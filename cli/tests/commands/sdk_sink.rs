//! A sink on the SDK's defaults. It is this test program, started again.

use std::env;

use udsink::sinks::DeadLetters;
use udsink::{Batch, BoxError, ByRole, Server, convert};

pub(crate) const ARGS: [&str; 5] = [
    "--exact",
    "sdk_sink::serve",
    "--ignored",
    "--nocapture",
    "--format=terse",
];

/// Takes JSON numbers, and keeps anything else in `dead/`.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "the sink that the other tests start"]
async fn serve() -> Result<(), BoxError> {
    if env::var_os("SCRIPTED_JOURNAL").is_none() {
        return Ok(());
    }
    let numbers = udsink::batch(convert::json::<u64>, async |_: Batch<u64>| Ok(()));
    let sinks =
        ByRole::primary(async || Ok(numbers)).fallback(async || Ok(DeadLetters::new("dead")?));
    Server::new(sinks.build().await?).start().await
}
