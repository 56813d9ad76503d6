//! Says what a reply means for the messages of its request.

use udsink_core::{BoxError, Poison};

use crate::reply::HttpReply;
use crate::report;
use crate::settings::{Results, Settings};
use crate::verdict::MAYBE_STORED;

/// Judges the reply as a whole.
pub(crate) fn whole(settings: &Settings, reply: &HttpReply) -> Result<(), BoxError> {
    let result = match &settings.classify {
        Some(classify) => classify(reply),
        None => reply.verdict().into(),
    };
    result.map_err(|error| report::of_reply(reply, &note(reply), error))
}

/// Gives a result for each message, or one error for the request. `read` gets a reply that is a
/// success as a whole.
pub(crate) fn items<T>(
    settings: &Settings,
    reply: &HttpReply,
    read: impl Fn(&Settings, &HttpReply) -> Result<Results<T>, BoxError>,
) -> Result<Results<T>, BoxError> {
    if let Err(error) = whole(settings, reply) {
        if Poison::kind_in(&*error) != Some(MAYBE_STORED) {
            return Err(error);
        }
        // Poison for the whole request would have its halves sent again.
        let reason = error.to_string();
        let poison = |_| Err(Poison::new(&*reason).kind(MAYBE_STORED).into());
        return Ok(reply.datums().iter().map(poison).collect());
    }
    read(settings, reply)
}

/// How a sink reads a successful reply.
pub(crate) fn stored(settings: &Settings, reply: &HttpReply) -> Result<Results, BoxError> {
    match &settings.read_items {
        Some(read_items) => each(reply, "`read_items`", read_items(reply)),
        None => Ok(reply.datums().iter().map(|_| Ok(())).collect()),
    }
}

/// Checks the results that the user's `reader` has made of a reply, and rewords their errors.
pub(crate) fn each<T>(
    reply: &HttpReply,
    reader: &str,
    results: Result<Results<T>, BoxError>,
) -> Result<Results<T>, BoxError> {
    let results = results
        .map_err(|error| report::of_reply(reply, &format!(", but {reader} failed"), error))?;
    let messages = reply.datums().len();
    if results.len() != messages {
        let items = results.len();
        let note = format!(", but the reply has {items} items for {messages} messages");
        return Err(report::of_reply(reply, &note, "".into()));
    }
    let reword = |result: Result<T, _>| result.map_err(|error| report::of_item(reply, error));
    Ok(results.into_iter().map(reword).collect())
}

/// What the status alone does not say about a refusal.
fn note(reply: &HttpReply) -> String {
    match reply.sign_of_refusal() {
        Some(sign) => format!(
            ", but {sign}: say what such a reply means with `classify`, or read a result for each \
             message with `read_items`"
        ),
        None => reply.redirect_note.clone(),
    }
}
