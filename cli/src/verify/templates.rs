//! The user's template messages, and the marked messages that are made of them.

use std::io::{self, Cursor, Read};

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;
use prost::Message;
use udsink_conformance::input::{Format, Reader};
use udsink_proto::{MAX_FRAME_SIZE, sink::v1::sink_request::Request};

use super::args::Args;
use super::marks::{DIGITS, Marks};
use crate::{input, terminal};

const PLACEHOLDER: &str = "{{mark}}";
/// Takes the placeholder's place while the input is parsed, because a bare `{{mark}}` is not
/// JSON. It is as long as a mark. Its one 9 keeps it from matching across a neighbouring digit.
const STAND_IN: &str = "918273645546372";
const MAX_INPUT: u64 = 64 << 20;
const REUSED_IDS: u32 = 1000;

struct Template {
    request: Request,
    /// How often it holds its mark.
    marks: u32,
}

pub(super) struct Templates {
    templates: Vec<Template>,
    pub(super) marks: Marks,
    /// How many different ids there are.
    ids: u32,
}

impl Templates {
    /// It blocks.
    pub(super) fn load(args: &Args) -> anyhow::Result<Self> {
        let (name, file) = input::open(Some(&args.input))?;
        let text = read(file).with_context(|| format!("cannot read {name}"))?;
        Ok(Self {
            templates: parse(&text, args.format, args.messages as usize).context(name)?,
            marks: Marks::random(args.messages),
            ids: if args.reuse_ids { REUSED_IDS } else { u32::MAX },
        })
    }

    pub(super) fn len(&self) -> usize {
        self.templates.len()
    }

    /// How often the message with this index holds its mark.
    pub(super) fn marks_in(&self, index: usize) -> u32 {
        self.templates[index % self.len()].marks
    }

    /// How many messages a batch can take, if it is to stay within 64 MiB and have no id twice.
    pub(super) fn largest_batch(&self) -> u32 {
        let sizes = (self.templates.iter()).map(|template| template.request.encoded_len());
        ((MAX_FRAME_SIZE / sizes.fold(1, usize::max)) as u32).clamp(1, self.ids)
    }

    /// The message with this index, as the engine sends it.
    pub(super) fn request(&self, index: u32, retry_count: u32) -> Request {
        let mut request = self.templates[index as usize % self.len()].request.clone();
        if !request.id.contains(STAND_IN) {
            // New in each run, for a sink that drops the ids it knows. In hex, so that it is no mark.
            request.id = format!("verify-{:x}-0", self.marks.of(index % self.ids));
        }
        fill(&mut request, &self.marks.of(index).to_string());
        let groups = &mut request.metadata.get_or_insert_default().sys_metadata;
        let sink = &mut groups.entry("sink".to_owned()).or_default().key_value;
        sink.insert("retry_count".to_owned(), retry_count.to_string().into());
        request
    }
}

fn read(input: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    let decoded = (DecodeReaderBytesBuilder::new().utf8_passthru(true)).build(input);
    match decoded.take(MAX_INPUT + 1).read_to_end(&mut text)? as u64 {
        ..=MAX_INPUT => Ok(text),
        _ => Err(io::Error::other(
            "it is over 64 MiB. Templates are taken in turn, so a few are enough",
        )),
    }
}

fn parse(text: &[u8], format: Option<Format>, wanted: usize) -> anyhow::Result<Vec<Template>> {
    let (mut marked, mut copied) = (Vec::new(), 0);
    for start in memmem::find_iter(text, PLACEHOLDER) {
        marked.extend_from_slice(&text[copied..start]);
        marked.extend_from_slice(STAND_IN.as_bytes());
        copied = start + PLACEHOLDER.len();
    }
    marked.extend_from_slice(&text[copied..]);

    let mut templates = Vec::new();
    for entry in Reader::new(Cursor::new(marked), format.unwrap_or_default()) {
        let entry =
            entry.map_err(|error| anyhow!(error.to_string().replace(STAND_IN, PLACEHOLDER)))?;
        if format.is_none()
            && templates.is_empty()
            && let Some(note) = entry.doubt()
        {
            terminal::note(note);
        }
        let mut request = entry.request;
        let marks = fill(&mut request, STAND_IN);
        ensure!(
            marks > 0,
            "line {}: the message has no {PLACEHOLDER}, so it could not be found again. Put one in \
             a field that the sink stores, as in {{\"id\": {PLACEHOLDER}}}",
            entry.line
        );
        if templates.len() < wanted {
            templates.push(Template { request, marks });
        }
    }
    ensure!(!templates.is_empty(), "there is no message in it");
    Ok(templates)
}

/// Writes `mark` over each stand-in, and counts them.
fn fill(request: &mut Request, mark: &str) -> u32 {
    let mut count = 0;
    let texts = [&mut request.id].into_iter().chain(&mut request.keys);
    for text in texts.chain(request.headers.values_mut()) {
        count += text.matches(STAND_IN).count();
        *text = text.replace(STAND_IN, mark);
    }
    let groups = (request.metadata.iter_mut())
        .flat_map(|all| (all.user_metadata.values_mut()).chain(all.sys_metadata.values_mut()));
    let values = groups.flat_map(|group| group.key_value.values_mut());
    for bytes in values.chain([&mut request.value]) {
        let starts: Vec<_> = memmem::find_iter(bytes, STAND_IN).collect();
        count += starts.len();
        for start in starts {
            bytes[start..start + DIGITS].copy_from_slice(mark.as_bytes());
        }
    }
    count as u32
}
