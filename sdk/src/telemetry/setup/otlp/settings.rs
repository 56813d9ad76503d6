//! Checks the `OTEL_*` variables. OpenTelemetry's crates read most of them again, but they pass
//! over a bad value, and the operator would be left looking for traces that never come.

use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};

use crate::telemetry::setup::env::{InitError, Var, choice, var};

pub(super) struct Settings {
    pub(super) is_grpc: bool,
    pub(super) is_tls: bool,
    pub(super) timeout: Duration,
    pub(super) max_links: u32,
    /// The file of the authorities to trust, beside the public ones.
    pub(super) certificate: Option<Var>,
    /// The files of the sink's own certificate and key.
    pub(super) identity: Option<[Var; 2]>,
}

const SAMPLERS: &[&str] = &[
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

impl Settings {
    /// `None` if no traces are wanted.
    pub(super) fn from_env() -> Result<Option<Self>, InitError> {
        let disabled = choice(var("OTEL_SDK_DISABLED")?, &["true", "false"])?;
        if disabled == Some("true") {
            return Ok(None);
        }
        let Some(endpoint) = exporter("ENDPOINT")? else {
            return Ok(None);
        };
        if choice(var("OTEL_TRACES_EXPORTER")?, &["otlp", "none"])? == Some("none") {
            return Ok(None);
        }
        let url = url(&endpoint)?;
        let is_grpc = match choice(exporter("PROTOCOL")?, &["grpc", "http/protobuf"])? {
            Some(protocol) => protocol == "grpc",
            // The engine speaks only gRPC, and its endpoint gets copied. 4318 is OTLP's HTTP port.
            None => url.port_u16() != Some(4318),
        };
        let identity = match (exporter("CLIENT_CERTIFICATE")?, exporter("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (Some(one), None) | (None, Some(one)) => {
                return Err(one.error("set both CLIENT_CERTIFICATE and CLIENT_KEY, or neither"));
            }
            (None, None) => None,
        };
        check_the_rest()?;
        Ok(Some(Self {
            is_grpc,
            is_tls: url.scheme_str() == Some("https"),
            timeout: Duration::from_millis(number(exporter("TIMEOUT")?)?.unwrap_or(10_000).into()),
            // The usual 128 is too few for the engine's batches of 500.
            max_links: number(var("OTEL_SPAN_LINK_COUNT_LIMIT")?)?.unwrap_or(1000),
            certificate: exporter("CERTIFICATE")?,
            identity,
        }))
    }
}

fn check_the_rest() -> Result<(), InitError> {
    choice(exporter("COMPRESSION")?, &["gzip", "none"])?;
    if let Some(var) = exporter("HEADERS")? {
        let is_header = |(name, value): (&str, &str)| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        };
        pairs(&var, is_header)?;
        // The exporter takes this one even if it is empty.
        let own = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
        if var.name != own && std::env::var_os(own).is_some() {
            return Err(var.error(format_args!("unset {own}, which hides it even when empty")));
        }
    }
    if let Some(var) = var("OTEL_RESOURCE_ATTRIBUTES")? {
        pairs(&var, |(name, _)| !name.is_empty())?;
    }
    if let Some(var) = var("OTEL_TRACES_SAMPLER")?
        && !SAMPLERS.contains(&var.value.as_str())
    {
        return Err(var.expected(format_args!("one of {}", SAMPLERS.join(", "))));
    }
    if let Some(var) = var("OTEL_TRACES_SAMPLER_ARG")?
        && !(var.value.parse()).is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio))
    {
        return Err(var.expected("a ratio from 0 to 1"));
    }
    for name in ["SCHEDULE_DELAY", "MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE"] {
        number(var(&format!("OTEL_BSP_{name}"))?)?;
    }
    Ok(())
}

/// The variable for traces wins over the one for all signals.
fn exporter(name: &str) -> Result<Option<Var>, InitError> {
    match var(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))? {
        None => var(&format!("OTEL_EXPORTER_OTLP_{name}")),
        found => Ok(found),
    }
}

fn url(var: &Var) -> Result<Uri, InitError> {
    let is_whole = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    (var.value.parse().ok().filter(is_whole))
        .ok_or_else(|| var.error("expected a URL such as http://collector:4317"))
}

/// The top is for the queue, which is allocated whole.
fn number(var: Option<Var>) -> Result<Option<u32>, InitError> {
    let Some(var) = var else { return Ok(None) };
    match var.value.parse() {
        Ok(number @ 1..=1_000_000) => Ok(Some(number)),
        _ => Err(var.expected("a whole number from 1 to 1000000, with no unit")),
    }
}

fn pairs(var: &Var, is_sound: impl Fn((&str, &str)) -> bool) -> Result<(), InitError> {
    let mut entries = var
        .value
        .split(',')
        .filter(|entry| !entry.trim().is_empty());
    let is_pair = |entry: &str| {
        (entry.split_once('=')).is_some_and(|(name, value)| is_sound((name.trim(), value.trim())))
    };
    match entries.position(|entry| !is_pair(entry)) {
        None => Ok(()),
        Some(index) => Err(var.error(format_args!(
            "expected name=value,name=value, but entry {} is not of that form",
            index + 1
        ))),
    }
}
