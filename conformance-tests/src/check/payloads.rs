use std::time::SystemTime;

use prost::Message;
use udsink_proto::{MAX_FRAME_SIZE, Role, sink::v1::sink_request::Request};

use super::{error::Cause, options::Check};
use crate::case::Profile;
use crate::probe::{default_payload, set_retry_count};

/// The largest batch of the `sink` profile: more payloads would never be sent.
const MAX_PAYLOADS: usize = 5000;

impl Check {
    /// Sends these values, as [`messages`](Self::messages) with no keys or headers.
    pub fn values(self, values: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        self.messages(values.into_iter().map(|value| Request {
            value: value.into(),
            ..Request::default()
        }))
    }

    /// Sends these messages, in place of a built-in one. **They go to the sink's real
    /// destination**, many times over, and each time with a new id.
    ///
    /// It takes the first 5,000, or as many as reach 64 MiB. A message with no event time gets
    /// the present time.
    pub fn messages(mut self, messages: impl IntoIterator<Item = Request>) -> Self {
        self.input = Some(take(messages));
        self
    }
}

/// The first messages, as many as a check can use, as the engine sends them on the first try.
fn take(messages: impl IntoIterator<Item = Request>) -> Vec<Request> {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for mut message in messages.into_iter().take(MAX_PAYLOADS) {
        (message.event_time).get_or_insert_with(|| SystemTime::now().into());
        set_retry_count(&mut message, 0);
        bytes += message.encoded_len();
        taken.push(message);
        if bytes >= MAX_FRAME_SIZE {
            break;
        }
    }
    taken
}

/// The messages to send, and what the user should know before any is sent.
pub(super) fn payloads(check: &Check) -> Result<(Vec<Request>, String), Cause> {
    let (payloads, preface) = match (check.profile, &check.input) {
        (Profile::Sdk, Some(_)) => {
            return Err(Cause::NotForSdk("sends scripts, and takes no --input"));
        }
        (Profile::Sdk, None) if !check.checked_roles().contains(&Role::Primary) => {
            return Err(Cause::NotForSdk("needs primary among its --roles"));
        }
        (Profile::Sdk, None) => {
            let scripted =
                "It has to be a scripted sink, as conformance-tests/SDKS.md specifies.\n";
            (vec![default_payload()], scripted.to_owned())
        }
        (Profile::Sink, None) => {
            let source = r#"{"source":"udsink check"} (--input gives it yours)"#;
            (vec![default_payload()], warning(source))
        }
        (Profile::Sink, Some(messages)) => {
            let source = match messages.len() {
                0 => return Err(Cause::EmptyInput),
                1 => "the first message of the input".to_owned(),
                count => format!("the first {count} messages of the input"),
            };
            (messages.clone(), warning(&source))
        }
    };
    Ok((payloads, preface))
}

fn warning(source: &str) -> String {
    format!(
        "The messages reach the sink's real destination: several thousand of them, with empty,\n\
         binary and 5 MiB values among them. Most hold {source}.\n"
    )
}
