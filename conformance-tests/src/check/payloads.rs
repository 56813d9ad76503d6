use std::{fs::File, io, path::Path};

use prost::Message;
use udsink_proto::{MAX_FRAME_SIZE, Role, sink::v1::sink_request::Request};

use super::{error::Cause, options::Check};
use crate::input::{Entry, Format, Reader};
use crate::{case::Profile, probe::default_payload};

/// The largest batch of the `sink` profile: more payloads would never be sent.
const MAX_PAYLOADS: usize = 5000;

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
            let scripted = "It has to be a scripted sink, as docs/conformance.md specifies.\n";
            (vec![default_payload()], scripted.to_owned())
        }
        (Profile::Sink, None) => {
            let source = r#"{"source":"udsink check"} (--input gives it yours)"#;
            (vec![default_payload()], warning(source))
        }
        (Profile::Sink, Some(file)) => read(file, check.format)?,
    };
    Ok((payloads, preface))
}

fn warning(source: &str) -> String {
    format!(
        "The messages reach the sink's real destination: several thousand of them, with empty,\n\
         binary and 5 MiB values among them. Most hold {source}.\n"
    )
}

fn read(file: &Path, format: Option<Format>) -> Result<(Vec<Request>, String), Cause> {
    let (mut payloads, mut bytes, mut doubt) = (Vec::new(), 0, None);
    for entry in entries(file, format.unwrap_or_default())? {
        let entry = entry?;
        if payloads.is_empty() {
            doubt = entry.doubt_under(format);
        }
        bytes += entry.request.encoded_len();
        payloads.push(entry.request);
        if payloads.len() == MAX_PAYLOADS || bytes >= MAX_FRAME_SIZE {
            break;
        }
    }
    let source = match payloads.len() {
        0 => return Err(Cause::EmptyInput(file.to_owned())),
        1 => format!("the first message of {}", file.display()),
        count => format!("the first {count} messages of {}", file.display()),
    };
    let doubt = doubt.map(|doubt| format!("note: {doubt}\n"));
    Ok((payloads, warning(&source) + &doubt.unwrap_or_default()))
}

pub(super) fn entries(
    file: &Path,
    format: Format,
) -> Result<impl Iterator<Item = Result<Entry, Cause>>, Cause> {
    let path = file.to_owned();
    let reader = if file == Path::new("-") {
        Reader::new(io::stdin(), format)
    } else {
        match File::open(file) {
            Ok(file) => Reader::new(file, format),
            Err(cause) => return Err(Cause::Open { path, cause }),
        }
    };
    Ok(reader.map(move |entry| {
        entry.map_err(|cause| Cause::Read {
            path: path.clone(),
            cause,
        })
    }))
}
