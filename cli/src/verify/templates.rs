//! The user's template messages, and their placeholders.

use std::io::{self, Cursor, Read};

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;
use prost::Message;
use udsink_proto::{MAX_FRAME_SIZE, sink::v1::sink_request::Request};

use super::args::Args;
use crate::input::{self, Format, Reader};

const MAX_INPUT: u64 = 64 << 20;
/// Room for the id, key and event time that a message may get.
const ADDED_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Placeholder {
    name: &'static str,
    /// Replaces the name while the input is parsed, because a bare `{{mark}}` is not JSON. Its
    /// only 9 comes first, so it cannot match across a neighbouring digit.
    digits: &'static str,
}

pub(super) const MARK: Placeholder = Placeholder {
    name: "{{mark}}",
    digits: "918273645546372",
};
pub(super) const KEY: Placeholder = Placeholder {
    name: "{{key}}",
    digits: "918273645546373",
};
pub(super) const VERSION: Placeholder = Placeholder {
    name: "{{version}}",
    digits: "918273645546374",
};
const PLACEHOLDERS: [Placeholder; 3] = [MARK, KEY, VERSION];

pub(super) struct Template {
    pub(super) request: Request,
    pub(super) line: u64,
    /// How often it holds its mark.
    pub(super) marks: u32,
    pub(super) has_key: bool,
    pub(super) has_version: bool,
    /// Whether its id is different in each message.
    pub(super) has_own_id: bool,
}

impl Template {
    fn new(mut request: Request, line: u64) -> Self {
        let mut count =
            |placeholder: Placeholder| placeholder.fill(&mut request, placeholder.digits);
        Self {
            line,
            marks: count(MARK),
            has_key: count(KEY) > 0,
            has_version: count(VERSION) > 0,
            has_own_id: request.id.contains(MARK.digits) || request.id.contains(VERSION.digits),
            request,
        }
    }

    pub(super) fn is_delete(&self) -> bool {
        self.marks == 0
    }

    /// How many of its messages fit in 64 MiB.
    pub(super) fn largest_batch(&self) -> u32 {
        (MAX_FRAME_SIZE / (self.request.encoded_len() + ADDED_BYTES)).max(1) as u32
    }
}

/// Reads `--input`, which gives at least one template that is no delete. It blocks.
pub(super) fn load(args: &Args) -> anyhow::Result<Vec<Template>> {
    let (name, file) = input::open(Some(&args.input))?;
    let text = read(file).with_context(|| format!("cannot read {name}"))?;
    parse(text, args.format, args.messages() as usize).context(name)
}

fn read(input: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    let decoded = (DecodeReaderBytesBuilder::new().utf8_passthru(true)).build(input);
    match decoded.take(MAX_INPUT + 1).read_to_end(&mut text)? as u64 {
        ..=MAX_INPUT => Ok(text),
        _ => Err(io::Error::other(
            "it is over 64 MiB. Each template is used many times, so a few are enough",
        )),
    }
}

pub(super) fn parse(
    mut text: Vec<u8>,
    format: Option<Format>,
    wanted: usize,
) -> anyhow::Result<Vec<Template>> {
    for placeholder in PLACEHOLDERS {
        replace(&mut text, placeholder.name, placeholder.digits);
    }
    let as_written = |text: String| {
        (PLACEHOLDERS.iter()).fold(text, |text, one| text.replace(one.digits, one.name))
    };

    let mut templates = Vec::new();
    for entry in Reader::new(Cursor::new(text), format) {
        let entry = entry.map_err(|error| anyhow!(as_written(error.to_string())))?;
        let template = Template::new(entry.request, entry.line);
        ensure!(
            template.marks > 0 || template.has_key,
            "line {}: the message has no {mark}, so it could not be found again. Put one in a field \
             that the sink stores, as in {{\"id\": {mark}}}. A delete needs {key} instead",
            template.line,
            mark = MARK.name,
            key = KEY.name,
        );
        if templates.len() < wanted {
            templates.push(template);
        }
    }
    ensure!(!templates.is_empty(), "there is no message in it");
    ensure!(
        templates.iter().all(|template| !template.has_key)
            || (templates.iter()).any(|template| template.has_key && !template.is_delete()),
        "a message with {key} and no {mark} is a delete, and there is nothing to delete. Add a \
         message that has both",
        mark = MARK.name,
        key = KEY.name,
    );
    Ok(templates)
}

impl Placeholder {
    /// Puts `value` in each of its places, and counts them.
    pub(super) fn fill(self, request: &mut Request, value: &str) -> u32 {
        let mut count = 0;
        let texts = [&mut request.id].into_iter().chain(&mut request.keys);
        for text in texts.chain(request.headers.values_mut()) {
            count += text.matches(self.digits).count();
            *text = text.replace(self.digits, value);
        }
        let groups = (request.metadata.iter_mut())
            .flat_map(|all| (all.user_metadata.values_mut()).chain(all.sys_metadata.values_mut()));
        let values = groups.flat_map(|group| group.key_value.values_mut());
        for bytes in values.chain([&mut request.value]) {
            count += replace(bytes, self.digits, value);
        }
        count as u32
    }
}

/// Returns the number of replacements.
fn replace(bytes: &mut Vec<u8>, from: &str, to: &str) -> usize {
    let (mut replaced, mut copied, mut count) = (Vec::with_capacity(bytes.len()), 0, 0);
    for start in memmem::find_iter(bytes, from) {
        replaced.extend_from_slice(&bytes[copied..start]);
        replaced.extend_from_slice(to.as_bytes());
        (copied, count) = (start + from.len(), count + 1);
    }
    replaced.extend_from_slice(&bytes[copied..]);
    *bytes = replaced;
    count
}
