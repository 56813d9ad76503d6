//! Log lines on stderr, each of which says where it is from.

use std::fmt;

use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, Registry};

use super::env::{InitError, choice, var};
use super::identity::Identity;

pub(super) type BoxLayer = Box<dyn Layer<Registry> + Send + Sync>;

pub(super) fn layer(identity: &Identity) -> Result<BoxLayer, InitError> {
    let filter = match var("RUST_LOG")? {
        None => EnvFilter::new("info"),
        Some(var) => parse_filter(&var.value)
            .ok_or_else(|| var.expected("a filter such as `info` or `warn,udsink=debug`"))?,
    };
    // A report of a failed write would go to stderr too, and panic if that is closed.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match choice(var("LOG_FORMAT")?, &["text", "json"])? {
        Some("json") => {
            let field = |(name, value): &(&str, String)| ((*name).into(), value.as_str().into());
            let fields = Value::Object(identity.iter().map(field).collect::<Map<_, _>>());
            // In an object of their own, so that they clash with no field of the event.
            let end = format!(r#","numaflow":{fields}}}"#);
            let json = lines.json().flatten_event(true).with_span_list(false);
            let json = json.map_event_format(|inner| Ending::new(inner, "}\n", end));
            json.boxed()
        }
        _ => {
            let field = |(name, value): &(&str, String)| format!(" {name}={value}");
            let end = identity.iter().map(field).collect();
            let text = lines.map_event_format(|inner| Ending::new(inner, "\n", end));
            text.boxed()
        }
    };
    Ok(lines.with_filter(filter).boxed())
}

fn parse_filter(text: &str) -> Option<EnvFilter> {
    // The filter would take another language's level for a crate's name, and log nothing at all.
    let foreign_levels = ["warning", "critical", "fatal", "verbose"];
    let is_foreign = |directive: &&str| foreign_levels.contains(&&*directive.to_lowercase());
    let directives: Vec<_> = text.split(',').map(str::trim).collect();
    if directives.iter().any(is_foreign) {
        return None;
    }
    EnvFilter::builder().parse(directives.join(",")).ok()
}

/// Gives each line of the inner format another end. A span could carry the same fields, but not
/// into the tasks and threads that users start.
struct Ending<F> {
    inner: F,
    old: &'static str,
    new: String,
}

impl<F> Ending<F> {
    fn new(inner: F, old: &'static str, new: String) -> Self {
        Self { inner, old, new }
    }
}

impl<S, N, F> FormatEvent<S, N> for Ending<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::new();
        let writer = Writer::new(&mut line);
        self.inner.format_event(context, writer, event)?;
        // An error may quote a payload, which must neither forge a line nor drive the terminal.
        for c in line.strip_suffix(self.old).unwrap_or(&line).chars() {
            match c {
                '\t' | '\n' | '\r' => write!(out, "{}", c.escape_default())?,
                // In the form that JSON reads too.
                _ if c.is_control() => write!(out, "\\u{:04x}", u32::from(c))?,
                _ => out.write_char(c)?,
            }
        }
        writeln!(out, "{}", self.new)
    }
}
