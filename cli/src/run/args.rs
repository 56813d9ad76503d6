//! The flags of `udsink run`.

use std::{path::PathBuf, time::Duration};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ValueHint, value_parser};
use udsink::testing::OnFailure;

use crate::{flags, input::Format};

const EXAMPLES: &str = "\
The messages reach the sink's real destination.

Exit status:
  0  every message ended in a sink, or was discarded by --on-failure drop
  1  a message failed, was nacked, or was diverted with no --fallback; a sink broke the contract \
or exited with an error; or the input file changed during the run
  2  bad usage or input

Examples:
  echo hello | udsink run -- cargo run
  kcat -C -b broker -t orders -J -e | udsink run --format kcat -- ./store
  udsink run --input dead.jsonl --format records -- ./store    # replay dead letters
  udsink run --input orders.jsonl --format records --fallback ./keep -- ./store
  udsink run --input app.log --image my-sink:dev --env DATABASE_URL
  udsink run --input app.log --socket-dir /var/run/numaflow -- python sink.py";

const REFERENCE: &str = r#"Fields of a record, in --format records:
  value            A string is sent as its text, and any other value as JSON
  value_base64     Standard base64, for any bytes. A record has this or `value`
  id               A string [default: input-N-0 for the Nth message]
  keys             An array of strings, or one string
  headers          An object of strings
  event_time       RFC 3339 with a time zone, or whole milliseconds since 1970 [default: now]
  watermark        The same [default: none, as in a MonoVertex]
  user_metadata    Groups of strings: {"audit": {"user": "ann", "token": {"base64": "/wA="}}}
  system_metadata  The same. udsink sets `retry_count` in the group `sink`
  version          A dead letter's version: 1 or 2
  error            Why a dead letter was diverted. It is not sent, and nor is `error_kind`
Any other field is an error, so that a misspelt one is not ignored. A number or boolean where a string is expected becomes its text. A time with no zone, and a number that looks like seconds, are refused as ambiguous. Records may be pretty-printed, or be the elements of one array, and may repeat an id.

What --format kcat makes of kcat's fields:
  payload          The value. A tombstone is empty, and a decoded payload is sent as JSON
  key              The one key, or none for a null key. A decoded key becomes JSON text
  ts               The event time, or now if there is none
  headers          The headers. A null value is empty, and a repeated name has its last value
  topic, partition, offset
                   The id, and the header X-NF-Kafka-TopicName
A key or payload that kcat failed to decode ends the run, because its bytes are not in the output.

Limits:
A line or record may have 96 MiB. A message and a batch may have 64 MiB, the engine's limit. A batch also ends before an id would appear in it twice. On a pipe, it waits at most 250 ms to be filled.

Fields of a line of --results:
  id, line         The message, and the line of the input on which it starts
  status           success, on_success, fallback, serve, nack, dropped or failed
  attempts         How often the primary sink got the message
  error            Its latest failure at any sink, or null
  reason           Why it was diverted, if that is known. It may quote the payload
  reason_kind      The kind of that reason, if it has one
A message has `failed` if it ran out of retries, or was in the batch during which the run ended."#;

#[derive(clap::Args)]
#[command(after_long_help = format!("{REFERENCE}\n\n{EXAMPLES}"))]
#[command(after_help = EXAMPLES, override_usage = flags::usage("run"))]
pub(crate) struct Args {
    /// The messages [default: stdin]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) input: Option<PathBuf>,

    /// How the input holds them [default: lines]
    #[arg(long)]
    pub(super) format: Option<Format>,

    /// The most messages in a batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) batch_size: u32,

    /// How often a sink gets a failed message again
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub(super) retries: u16,

    /// The wait before each retry
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = flags::duration)]
    pub(super) backoff: Duration,

    /// What happens when the retries run out. With `fallback`, running out of retries at the
    /// fallback or on-success sink still ends the run
    #[arg(long, value_name = "ACTION", default_value = "stop", value_parser = on_failure())]
    pub(super) on_failure: OnFailure,

    /// The fallback sink, as a shell command [default: print its messages, and exit with 1]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub(super) fallback: Option<String>,

    /// The on-success sink, as a shell command [default: print its messages]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub(super) on_success: Option<String>,

    /// Write each message's id, line, status, attempts, error and fallback reason as JSON Lines
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    pub(super) results: Option<PathBuf>,

    #[command(flatten)]
    pub(super) sink: flags::Sink,
}

fn on_failure() -> impl TypedValueParser<Value = OnFailure> {
    PossibleValuesParser::new([
        PossibleValue::new("stop").help("End the run"),
        PossibleValue::new("fallback").help("Send the message to the fallback sink"),
        PossibleValue::new("drop").help("Discard the message"),
    ])
    .map(|name| match name.as_str() {
        "fallback" => OnFailure::Fallback,
        "drop" => OnFailure::Drop,
        _ => OnFailure::Stop,
    })
}
