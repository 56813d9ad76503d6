//! The user's template messages.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read};

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use prost::Message;
use udsink_proto::{MAX_FRAME_SIZE, sink::v1::sink_request::Request};

use super::args::Args;
use super::placeholders::{KEY, MARK, Placeholders, VERSION, named_key};
use crate::input::{self, Format, Reader};

const MAX_INPUT: u64 = 64 << 20;
/// Room for the id, key and event time that a message may get.
const ADDED_BYTES: usize = 64;

pub(super) struct Template {
    pub(super) request: Request,
    pub(super) line: u64,
    /// How often it holds its mark.
    pub(super) marks: u32,
    /// The name in its `{{key:NAME}}`, which is empty for a plain `{{key}}`.
    pub(super) key_name: Option<String>,
    pub(super) has_version: bool,
    /// Whether its id is different in each message.
    pub(super) has_own_id: bool,
}

impl Template {
    fn new(
        mut request: Request,
        line: u64,
        placeholders: &mut Placeholders,
    ) -> anyhow::Result<Self> {
        placeholders.substitute_decoded(&mut request)?;
        let template = Self {
            line,
            marks: MARK.fill(&mut request, MARK.digits),
            key_name: placeholders.take_key_name(&mut request)?,
            has_version: VERSION.fill(&mut request, VERSION.digits) > 0,
            has_own_id: request.id.contains(MARK.digits) || request.id.contains(VERSION.digits),
            request,
        };
        ensure!(
            template.marks > 0 || template.has_key(),
            "the message has no {mark}, so it could not be found again. Put one in a field that \
             the sink stores, as in {{\"id\": {mark}}}. In `value_base64`, encode it with the rest \
             of the value. A delete needs {key} instead",
            mark = MARK.name,
            key = KEY.name,
        );
        Ok(template)
    }

    pub(super) fn has_key(&self) -> bool {
        self.key_name.is_some()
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
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .build(input);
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
    let mut placeholders = Placeholders::default();
    placeholders.substitute(&mut text)?;

    let mut templates = Vec::new();
    for entry in Reader::new(Cursor::new(text), format) {
        let entry = entry.map_err(|error| anyhow!(placeholders.as_written(error.to_string())))?;
        let template = Template::new(entry.request(), entry.line, &mut placeholders)
            .with_context(|| format!("line {}", entry.line))?;
        if templates.len() < wanted {
            templates.push(template);
        }
    }
    ensure!(!templates.is_empty(), "there is no message in it");
    for name in key_names(&templates) {
        let writes = |one: &Template| one.key_name.as_deref() == Some(name) && !one.is_delete();
        ensure!(
            templates.iter().any(writes),
            "a message with {key} and no {mark} is a delete, and there is nothing to delete. Add a \
             message that has both",
            mark = MARK.name,
            key = named_key(name),
        );
    }
    Ok(templates)
}

/// The different names of the templates' keys, in order.
pub(super) fn key_names(templates: &[Template]) -> Vec<&str> {
    let names = templates.iter().filter_map(|one| one.key_name.as_deref());
    Vec::from_iter(BTreeSet::from_iter(names))
}
