//! The `OTEL_*` variables that OpenTelemetry's crates leave to their caller. They read the others.
//!
//! A value that is not supported is logged and ignored, as the specification asks.

use std::time::Duration;

use http::Uri;

use crate::env::{InitError, Var, choice, var};

pub(super) struct Settings {
    pub(super) is_grpc: bool,
    pub(super) is_tls: bool,
    pub(super) timeout: Duration,
    /// The file of the authorities to trust, beside the public ones.
    pub(super) certificate: Option<Var>,
    /// The files of the sink's own certificate and key.
    pub(super) identity: Option<[Var; 2]>,
}

impl Settings {
    /// `None` if no traces are wanted.
    pub(super) fn from_env() -> Result<Option<Self>, InitError> {
        let Some(endpoint) = exporter("ENDPOINT")? else {
            return Ok(None);
        };
        if supported(var("OTEL_SDK_DISABLED")?, &["true", "false"]) == Some("true")
            || supported(var("OTEL_TRACES_EXPORTER")?, &["otlp", "none"]) == Some("none")
        {
            return Ok(None);
        }
        // The exporter's own error would quote the URL, which may hold a password.
        let url: Uri = endpoint
            .value
            .parse()
            .map_err(|_| endpoint.error("expected a URL such as http://collector:4317"))?;
        let protocol = exporter("PROTOCOL")?;
        // A collector takes `http/protobuf` where it takes `http/json`. 4318 is OTLP's port for both.
        let is_http = protocol
            .as_ref()
            .is_some_and(|var| var.value.starts_with("http"));
        let is_grpc = match supported(protocol, &["grpc", "http/protobuf"]) {
            Some(protocol) => protocol == "grpc",
            // The engine speaks only gRPC, and its endpoint gets copied.
            None => !is_http && url.port_u16() != Some(4318),
        };
        // Only for the warning: the exporter ignores any other value in silence.
        supported(exporter("COMPRESSION")?, &["gzip", "none"]);
        let identity = match (exporter("CLIENT_CERTIFICATE")?, exporter("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (Some(one), None) | (None, Some(one)) => {
                return Err(one.error("set both CLIENT_CERTIFICATE and CLIENT_KEY, or neither"));
            }
            (None, None) => None,
        };
        Ok(Some(Self {
            is_grpc,
            is_tls: url.scheme_str() != Some("http"),
            timeout: Duration::from_millis(number(exporter("TIMEOUT")?, 10_000).into()),
            certificate: exporter("CERTIFICATE")?,
            identity,
        }))
    }
}

/// The variable for traces wins over the one for all signals.
fn exporter(name: &str) -> Result<Option<Var>, InitError> {
    match var(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))? {
        None => var(&format!("OTEL_EXPORTER_OTLP_{name}")),
        found => Ok(found),
    }
}

fn supported(var: Option<Var>, choices: &[&'static str]) -> Option<&'static str> {
    choice(var, choices).inspect_err(warn_ignored).ok()?
}

/// A number in a range that is safe. With 0, the crates would spin or send nothing, and they
/// allocate a queue of any size at once.
pub(super) fn number(var: Option<Var>, default: u32) -> u32 {
    let Some(var) = var else { return default };
    let Ok(number @ 1..=1_000_000) = var.value.trim().parse() else {
        warn_ignored(&var.expected("a whole number from 1 to 1000000, with no unit"));
        return default;
    };
    number
}

fn warn_ignored(error: &InitError) {
    tracing::warn!("ignoring {error}");
}
