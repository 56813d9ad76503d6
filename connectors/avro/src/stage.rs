//! The stage, and Confluent's wire format: a zero byte, a schema's id, and the encoded value.

use std::collections::HashMap;
use std::sync::Arc;
use std::{env, fmt};

use bytes::Bytes;
use serde::de::IgnoredAny;
use tower::Service;
use udsink_core::adapter::BatchSink;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, BoxSinker, Poison, Sinker, convert};
use udsink_http::sinks::Http;

use crate::decode::decode;
use crate::registry::{Format, Lookup, Registry};

/// For each message, its JSON.
type Values = Vec<Result<Bytes, Poison>>;

/// A stage that turns values in Confluent's wire format into JSON, with the schemas of a registry.
/// Any sink that takes JSON can follow it.
///
/// ```no_run
/// use udsink::{BoxError, Server, sinks::Http, stages::Avro};
///
/// #[tokio::main]
/// async fn main() -> Result<(), BoxError> {
///     let sink = Http::from_env("LOGS_URL").json_lines()?;
///     let sink = Avro::from_env("SCHEMA_REGISTRY_URL")?.then(sink);
///     Server::new(sink).start().await
/// }
/// ```
///
/// Each schema is fetched once, with its references. While the registry is down, throttles or
/// refuses the credentials, the stream waits and nothing is diverted.
///
/// An empty value, which is a tombstone, stays empty. A value whose schema is a JSON Schema loses
/// only its first five bytes. A message's keys and headers do not change.
///
/// # The JSON
///
/// | Avro | JSON |
/// |---|---|
/// | record, map | an object |
/// | union | the plain value of its branch |
/// | enum | its symbol |
/// | bytes, fixed | base64 |
/// | float, double | a number, or `"NaN"`, `"Infinity"` or `"-Infinity"` |
/// | `decimal`, `big-decimal` | a number with every digit: `12.50` |
/// | `date` | `"1990-02-28"` |
/// | `time-*` | `"02:30:00.000"`, with 3, 6 or 9 digits after the point, as the unit has |
/// | `timestamp-*` | `"1990-02-28T02:30:00.000Z"` |
/// | `local-timestamp-*` | `"1990-02-28T02:30:00.000"` |
/// | `duration` | `"P1M2DT3.004S"` |
/// | `uuid` | its usual text |
///
/// The decimals, dates, times and timestamps that Kafka Connect and Debezium name in
/// `connect.name` are written in the same way. Debezium's timestamps are local ones.
///
/// A time outside one day stays an integer. So does a date or a timestamp that is over 262,000
/// years away, or that stands for infinity.
///
/// # Poison
///
/// | Kind | Cause |
/// |---|---|
/// | `not_wire_format` | The value does not begin with a zero byte and a schema's id |
/// | `unknown_schema` | The registry lacks the schema or a reference. This is [suspected](Poison::suspected) |
/// | `unsupported_schema` | The schema is Protobuf |
/// | `invalid_schema` | It is not valid Avro, or has over 4 MiB of text or 1,000 references |
/// | `invalid_avro` | The bytes do not fit the schema, some are left over, or they pass a limit |
///
/// A value may be nested 256 deep, where a union counts as a level. A decimal may have 64 KiB. The
/// JSON may be 100 times as long as the value, plus 64 KiB, and at most 256 MiB.
#[derive(Clone)]
pub struct Avro {
    registry: Arc<Registry>,
}

impl Avro {
    /// Uses the registry at this URL. A user and a password in it are sent as basic authentication.
    pub fn new(url: impl AsRef<str>) -> Result<Self, SetupError> {
        Self::from_http(Http::new(url))
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Result<Self, SetupError> {
        Self::from_http(Http::from_env(variable))
    }

    /// Uses the URL, the headers, the token and the time-out of an [`Http`].
    ///
    /// ```
    /// use udsink::{sinks::Http, stages::Avro};
    ///
    /// let avro = Avro::from_http(Http::new("https://registry.example.com").bearer_auth("token"))?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn from_http(registry: Http) -> Result<Self, SetupError> {
        let registry = Arc::new(Registry::new(registry)?);
        Ok(Self { registry })
    }

    /// Puts the stage in front of `next` if the variable has a registry's URL. If it is not set, or
    /// is empty, `next` gets the messages as they are.
    ///
    /// ```
    /// use udsink::{sinks::Http, stages::Avro};
    ///
    /// let sink = Http::new("https://logs.example.com").json_lines()?;
    /// let sink = Avro::if_set("SCHEMA_REGISTRY_URL", sink)?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn if_set(
        variable: &str,
        next: impl Sinker + Send + Sync + 'static,
    ) -> Result<BoxSinker, SetupError> {
        if env::var_os(variable).is_none_or(|url| url.is_empty()) {
            return Ok(Box::new(next));
        }
        Ok(Box::new(Self::from_env(variable)?.then(next)))
    }

    /// Makes a sinker that decodes each message and passes it to `next`.
    pub fn then<N: Sinker + Send + Sync>(self, next: N) -> impl Sinker + Send + Sync {
        self.stage().then(next)
    }

    /// The [`stage`](udsink_core::stage()) itself, for setting its options before `then`.
    ///
    /// ```
    /// use udsink::{OnPoison, sinks::Http, stages::Avro};
    ///
    /// let next = Http::new("https://logs.example.com").json_lines()?;
    /// let sink = Avro::new("http://registry:8081")?.stage().on_poison(OnPoison::Drop).then(next);
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn stage(
        self,
    ) -> BatchSink<
        Bytes,
        impl Service<Batch<Bytes>, Response = Values, Error = BoxError, Future: Send> + Clone + Send,
    > {
        let decode = async move |values: Batch<Bytes>| self.decode_all(values).await;
        udsink_core::stage(convert::bytes, decode).name("avro")
    }

    async fn decode_all(&self, values: Batch<Bytes>) -> Result<Values, BoxError> {
        let mut results = Vec::with_capacity(values.len());
        // The registry is asked once in each call for a schema that it lacks.
        let mut missing = HashMap::new();
        let mut buffer = Vec::new();
        for value in values.values() {
            let Some((id, body)) = split(value) else {
                results.push(without_id(value));
                continue;
            };
            let lookup = match missing.get(&id) {
                Some(reason) => Lookup::Missing(String::clone(reason)),
                None => self.registry.look_up(id).await?,
            };
            results.push(match lookup {
                Lookup::Found(format) => to_json(id, &format, body, &mut buffer),
                Lookup::Missing(reason) => {
                    missing.insert(id, reason.clone());
                    Err(Poison::new(reason).kind("unknown_schema").suspected())
                }
            });
        }
        Ok(results)
    }
}

/// The schema's id, and the bytes after it.
fn split(value: &[u8]) -> Option<(i32, &[u8])> {
    let (id, body) = value.strip_prefix(&[0])?.split_first_chunk()?;
    let id = i32::from_be_bytes(*id);
    // No schema has a negative id, and a registry may answer one as it does a wrong URL.
    (id >= 0).then_some((id, body))
}

fn without_id(value: &[u8]) -> Result<Bytes, Poison> {
    let hint = match value {
        [] => return Ok(Bytes::new()),
        [b'{' | b'[', ..] => "; it looks like plain JSON, which needs no Avro stage",
        [b'O', b'b', b'j', 1, ..] => "; it is an Avro container file",
        [0xC3, 1, ..] => "; it is in Avro's single-object encoding",
        _ => "",
    };
    let reason = format!("the value does not begin with a zero byte and a schema's id{hint}");
    Err(Poison::new(reason).kind("not_wire_format"))
}

fn to_json(id: i32, format: &Format, body: &[u8], buffer: &mut Vec<u8>) -> Result<Bytes, Poison> {
    match format {
        Format::Avro(schema) => match decode(schema, body, buffer) {
            Ok(()) => Ok(Bytes::copy_from_slice(buffer)),
            Err(cause) => {
                let reason = format!("the value does not fit the Avro schema {id}: {cause}");
                Err(Poison::new(reason).kind("invalid_avro"))
            }
        },
        Format::Json => {
            // Unchecked, five bytes with nothing after them would become a tombstone.
            convert::parse_json::<IgnoredAny>(body)?;
            Ok(Bytes::copy_from_slice(body))
        }
        Format::Refused { kind, reason } => Err(Poison::new(reason.as_str()).kind(kind)),
    }
}

impl fmt::Debug for Avro {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Avro").field(&self.registry.client).finish()
    }
}
