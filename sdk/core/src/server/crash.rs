//! Reports a sinker's panic as Numaflow expects, and stops the server.

use std::io::Write;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::panic_hook;
use super::shared::Shared;
use crate::error::panic;
use crate::text::truncate;

// Percent-encoding can triple the text, and base64 then holds it again with the backtrace. These
// keep the status under 8 KiB, half of what the engine takes in trailers.
const TEXT_LEN: usize = 700;
const BACKTRACE_LEN: usize = 3300;

/// Runs the sinker's work on one batch.
pub(super) async fn guard<T>(shared: &Shared, work: impl Future<Output = T>) -> Result<T, Status> {
    let text = match panic::catch(work).await {
        Ok(outcomes) => return Ok(outcomes),
        Err(panic) => panic.text,
    };
    let container = shared.settings.role.container_type();
    let message = |text| format!("UDF_EXECUTION_ERROR({container}): {text}");
    // The program's own hook may print nothing.
    let _ = writeln!(std::io::stderr(), "{}", message(text.as_str()));
    let message = message(truncate(&text, TEXT_LEN));
    shared.panic.get_or_init(|| text);
    shared.stopping.cancel();

    let backtrace = panic_hook::take_backtrace()
        .map(|found| found.to_string())
        .unwrap_or_default();
    let frames = truncate(below_the_panic(&backtrace), BACKTRACE_LEN);
    let details = ErrorDetails::with_debug_info(Vec::new(), frames);
    Err(Status::with_error_details(Code::Internal, message, details))
}

/// Leaves out the hook's own frames, which would fill most of the room.
fn below_the_panic(backtrace: &str) -> &str {
    let marker = backtrace.find("__rust_end_short_backtrace").unwrap_or(0);
    let line = backtrace[..marker].rfind('\n').map_or(0, |end| end + 1);
    &backtrace[line..]
}
