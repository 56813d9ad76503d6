//! A sink's `main`, and the report of why it failed.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;

use crate::BoxError;
use crate::error::{describe, panic};
use crate::telemetry::fault;
use crate::text::truncate;

/// Kubernetes mounts this file in every container, and shows its text in the pod's status.
const TERMINATION_LOG: &str = "/dev/termination-log";
/// Kubernetes keeps 12 KiB for all the containers of a pod.
const TEXT_LEN: usize = 1 << 10;
/// The variables of Numaflow and of the SDK hold no secret, and their values are common words.
const PUBLIC_VARIABLES: [&str; 5] = ["NUMAFLOW_", "UDSINK_", "RUST_", "LOG_FORMAT", "METRICS_"];
/// A shorter value would match parts of ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

/// Runs a sink's program on a tokio runtime, and tells the cluster if it fails.
///
/// Use it in place of `#[tokio::main]`, and do all of the set-up inside it:
///
/// ```no_run
/// use udsink::{BoxError, Server, convert};
///
/// fn main() -> Result<(), BoxError> {
///     udsink::run(async {
///         let table = std::env::var("TABLE").map_err(|_| "set TABLE to a table's name")?;
///         let sink = udsink::batch(convert::bytes, async |_| Ok(())).name(table);
///         Server::new(sink).start().await
///     })
/// }
/// ```
///
/// If the program returns an error or panics, `run` writes the cause to `/dev/termination-log`,
/// which `kubectl describe pod` shows, and to the folder of errors that Numaflow's UI shows. Outside
/// a pod neither exists, and nothing is written.
///
/// More people can read those than can read the container's log. So in that copy, each URL is cut
/// after its scheme, and an environment variable's value of four bytes or more becomes `$NAME`. A
/// secret from anywhere else is not recognised, so keep it out of your errors.
///
/// # Errors
///
/// The program's own error, unchanged. Return it from `main`, which prints it to the log.
///
/// # Panics
///
/// If it is called on a runtime, as under `#[tokio::main]`.
pub fn run(program: impl Future<Output = Result<(), BoxError>>) -> Result<(), BoxError> {
    let runtime = tokio::runtime::Runtime::new().inspect_err(|error| report(error))?;
    let result = match runtime.block_on(panic::catch(program)) {
        Ok(result) => result,
        Err(panic) => Err(format!("the program panicked: {}", panic.text).into()),
    };
    // Before the runtime is dropped, which waits for any thread that is blocked.
    result.inspect_err(|error| report(error.as_ref()))
}

/// A failure to report is ignored, because the log has the error too.
fn report(error: &(dyn std::error::Error + 'static)) {
    let text = hide_urls(&hide_variables(describe(error), std::env::vars_os()));
    let text = truncate(&text, TEXT_LEN);
    if let Ok(mut file) = File::options()
        .write(true)
        .truncate(true)
        .open(TERMINATION_LOG)
    {
        let _ = file.write_all(text.as_bytes());
    }
    let details = "the container's log has the whole error: run `kubectl logs --previous`";
    let _ = fault::write_now("Sink exited", text, details);
}

fn hide_variables(
    mut text: String,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> String {
    let mut secrets = Vec::new();
    for (name, value) in variables {
        let name = name.to_string_lossy().into_owned();
        let value = value.to_string_lossy().trim().to_owned();
        let is_public = PUBLIC_VARIABLES.iter().any(|start| name.starts_with(start));
        if !is_public && value.len() >= SHORTEST_SECRET {
            secrets.push((format!("${name}"), value));
        }
    }
    // One value may be a part of another.
    secrets.sort_by_key(|(_, value)| Reverse(value.len()));
    for (name, value) in secrets {
        let quoted = format!("{value:?}");
        text = text.replace(&quoted[1..quoted.len() - 1], &name);
        text = text.replace(&value, &name);
    }
    text
}

/// A URL may have a secret in its user, its path or its query.
fn hide_urls(text: &str) -> String {
    let hide = |word: &str| match word.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://…"),
        None => word.to_owned(),
    };
    text.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_urls_are_hidden_and_the_rest_is_kept() {
        let variables = [
            ("USER", "shop"),
            ("DSN", "user=shop password=s3cret"),
            ("TOKEN", "s3\"cret\n"),
            ("TRIES", "3"),
            ("RUST_LOG", "info"),
        ];
        for (text, shown) in [
            ("bad: user=shop password=s3cret", "bad: $DSN"),
            (r#"s3"cret or "s3\"cret\n""#, r#"$TOKEN or "$TOKEN\n""#),
            ("GET https://a:b@host/c?d=e failed", "GET https://… failed"),
            ("no server-info (error 13)", "no server-info (error 13)"),
        ] {
            let variables = variables.map(|(name, value)| (name.into(), value.into()));
            let text = hide_variables(text.to_owned(), variables.into_iter());
            assert_eq!(hide_urls(&text), shown);
        }
    }
}
