//! Talking to the scripted sink, whose specification is in conformance-tests/SDKS.md.

use serde_json::{Value, json};
use udsink_proto::sink::v1::{Status, sink_request::Request};

use super::log::{Answer, quote};
use super::stop::{Stop, Tried, ensure};
use super::{link::Link, probe::Probe};

/// What the scripted sink writes to stderr when it starts to `hold`.
const HOLDING: &str = "scripted: holding";
/// The error with which it answers what its SDK cannot express.
const UNSUPPORTED: &str = "unsupported";
/// Longer than any time limit.
pub(crate) const FOR_EVER: u64 = 48 * 60 * 60 * 1000;

impl Probe {
    /// A message that tells the scripted sink to do `verb`.
    pub(crate) fn say(&self, verb: &str) -> Request {
        self.script(verb, json!({}), b"")
    }

    /// The same, with the verb's arguments, an object, and its data.
    pub(crate) fn script(&self, verb: &str, arguments: Value, data: &[u8]) -> Request {
        let arguments = arguments.as_object().into_iter().flatten();
        let rest: String =
            (arguments.map(|(name, value)| format!(r#","{name}":{value}"#))).collect();
        let mut value = format!(r#"{{"do":"{verb}"{rest}}}"#).into_bytes();
        if !data.is_empty() {
            value.push(b'\n');
            value.extend_from_slice(data);
        }
        let message = self.messages(1).next().unwrap_or_default();
        Request { value, ..message }
    }

    /// Sends a whole batch, and waits until the handler is busy with it for `ms`.
    pub(crate) async fn hold(&mut self, link: &mut Link, ms: u64) -> Tried {
        let request = self.script("hold", json!({ "ms": ms }), b"");
        link.send([request]).await;
        self.heard(HOLDING).await
    }
}

impl Link {
    /// Sends a message that the scripted sink answers with JSON in the text of a FAILURE.
    pub(crate) async fn query(&mut self, request: Request) -> Tried<Value> {
        report(&self.ask(request).await?)
    }
}

pub(crate) fn report(answer: &Answer) -> Tried<Value> {
    expect(answer, Status::Failure)?;
    serde_json::from_str(&answer.err_msg).map_err(|_| {
        let text = quote(&answer.err_msg);
        Stop::fail(format!("{text} in place of the scripted sink's JSON"))
    })
}

/// Skips the case if the SDK has no way to give this answer.
pub(crate) fn supported(answer: &Answer) -> Tried {
    if answer.status() == Status::Failure && answer.err_msg == UNSUPPORTED {
        return Err(Stop::skip("the SDK has no way to give this response"));
    }
    Ok(())
}

pub(crate) fn expect(answer: &Answer, status: Status) -> Tried {
    supported(answer)?;
    let (got, due) = (describe(answer), status.as_str_name());
    ensure!(answer.status == status as i32, "{got}, where {due} was due");
    Ok(())
}

pub(crate) fn expect_all(answers: &[Answer], status: Status) -> Tried {
    answers.iter().try_for_each(|answer| expect(answer, status))
}

pub(crate) fn describe(answer: &Answer) -> String {
    let status = match Status::try_from(answer.status) {
        Ok(status) => status.as_str_name().to_owned(),
        Err(_) => format!("the status {}", answer.status),
    };
    match answer.err_msg.as_str() {
        "" => format!("{status} for {:?}", answer.id),
        text => format!("{status} for {:?} ({})", answer.id, quote(text)),
    }
}
