//! The messages of a batch: made up, or taken from the input.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use memchr::memmem;
use prost::Message;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;
use udsink_proto::{MAX_FRAME_SIZE, Timestamp};

use super::args::{Args, Load};
use crate::input;

/// Stands where each sending's serial number goes.
pub(super) const SERIAL: &str = "################";
pub(super) const ID_PREFIX: &str = "bench-";
pub(super) const KEY_PREFIX: &str = "key-";
/// Stand for the seconds of the two times. Like every second from 1978 on, each takes five bytes.
pub(super) const EVENT_SECONDS: u64 = 1_111_111_111;
pub(super) const WATERMARK_SECONDS: u64 = 1_222_222_222;

const MARK: &str = "{{mark}}";
pub(super) const MARK_DIGITS: usize = 15;

/// The most that the prepared frames of all streams may take.
const MAX_PREPARED: u64 = 4 << 30;

pub(super) struct Messages {
    /// With an input, its `value_size` is the mean, and its `keys` are counted.
    pub(super) load: Load,
    /// The input's name, if there is one.
    pub(super) input: Option<String>,
    /// Never empty. A batch goes round them.
    pub(super) templates: Vec<Template>,
}

pub(super) struct Template {
    pub(super) request: Request,
    /// Where the marks go in its value.
    pub(super) marks: Vec<usize>,
    /// Its line in the input, unless it is made up.
    pub(super) line: Option<u64>,
}

impl Messages {
    pub(super) fn new(args: &Args) -> anyhow::Result<Self> {
        let (input, templates) = match args.input {
            Some(_) => read(args).map(|(name, templates)| (Some(name), templates))?,
            None => (None, vec![made_up(args.load)]),
        };
        let mut messages = Self {
            load: args.load,
            input,
            templates,
        };
        check_size(messages.total(Request::encoded_len), args.load)?;
        if messages.input.is_some() {
            let keys = messages
                .templates
                .iter()
                .map(|template| &template.request.keys);
            messages.load.keys = keys.collect::<HashSet<_>>().len() as u32;
            messages.load.value_size =
                (messages.value_bytes() / u64::from(args.load.batch_size)) as u32;
        }
        Ok(messages)
    }

    pub(super) fn template(&self, index: usize) -> &Template {
        &self.templates[index % self.templates.len()]
    }

    /// The message at this index of a batch.
    pub(super) fn request(&self, index: u32) -> Request {
        let template = self.template(index as usize);
        let mut request = template.request.clone();
        request.id = id(self.load, index);
        if template.line.is_none() {
            request.value = value(&request.id, request.value.len());
        }
        request
    }

    /// The bytes of one batch's values.
    pub(super) fn value_bytes(&self) -> u64 {
        self.total(|request| request.value.len())
    }

    fn total(&self, size: impl Fn(&Request) -> usize) -> u64 {
        let sizes: Vec<_> = (self.templates.iter())
            .map(|template| size(&template.request) as u64)
            .collect();
        sizes
            .iter()
            .cycle()
            .take(self.load.batch_size as usize)
            .sum()
    }
}

fn check_size(batch_bytes: u64, load: Load) -> anyhow::Result<()> {
    let prepared = batch_bytes * u64::from(load.streams);
    ensure!(
        prepared <= MAX_PREPARED,
        "the batches in flight would take at least {}, and the limit is {}: \
         lower --batch-size, --value-size or --streams",
        ByteSize(prepared),
        ByteSize(MAX_PREPARED),
    );
    Ok(())
}

/// The input's name, and as many of its messages as a batch holds.
fn read(args: &Args) -> anyhow::Result<(String, Vec<Template>)> {
    let (name, file) = input::open(args.input.as_deref())?;
    if let Some(Some(json)) = &args.json {
        ensure!(
            !input::is_at(&file.metadata()?, json),
            "--json would overwrite the input"
        );
    }
    let (mut templates, mut bytes) = (Vec::new(), 0);
    let entries = input::Reader::new(file, args.format);
    for entry in entries.take(args.load.batch_size as usize) {
        let entry = entry.with_context(|| name.clone())?;
        let (line, mut request) = (entry.line, entry.request());
        let marks;
        (request.value, marks) = widen_marks(&request.value);
        request.id = id(args.load, 0);
        let size = request.encoded_len();
        ensure!(
            size + 5 <= MAX_FRAME_SIZE,
            "{name}: line {line}: with its id and marks, the message is over the engine's 64 MiB"
        );
        bytes += size as u64;
        check_size(bytes, args.load)?;
        templates.push(Template {
            request,
            marks,
            line: Some(line),
        });
    }
    ensure!(!templates.is_empty(), "{name} has no messages");
    Ok((name, templates))
}

/// The value with room for a number in place of each mark, and where those start.
fn widen_marks(value: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut wide, mut marks, mut copied) = (Vec::with_capacity(value.len()), Vec::new(), 0);
    for start in memmem::find_iter(value, MARK) {
        wide.extend(&value[copied..start]);
        marks.push(wide.len());
        wide.extend([b'0'; MARK_DIGITS]);
        copied = start + MARK.len();
    }
    wide.extend(&value[copied..]);
    (wide, marks)
}

fn made_up(load: Load) -> Template {
    let time = |seconds| Timestamp {
        seconds: seconds as i64,
        nanos: 123_000_000,
    };
    let key_value = HashMap::from([("retry_count".into(), b"0".into())]);
    let id = id(load, 0);
    let request = Request {
        keys: vec![format!("{KEY_PREFIX}{}", "0".repeat(width(load.keys)))],
        value: value(&id, load.value_size as usize),
        event_time: Some(time(EVENT_SECONDS)),
        watermark: Some(time(WATERMARK_SECONDS)),
        id,
        headers: HashMap::from([
            ("content-type".into(), "application/json".into()),
            ("user-agent".into(), "udsink-bench".into()),
        ]),
        metadata: Some(Metadata {
            sys_metadata: HashMap::from([("sink".into(), KeyValueGroup { key_value })]),
            ..Metadata::default()
        }),
    };
    Template {
        request,
        marks: Vec::new(),
        line: None,
    }
}

pub(super) fn id(load: Load, index: u32) -> String {
    format!("{ID_PREFIX}{SERIAL}-{index:00$}", width(load.batch_size))
}

fn value(id: &str, size: usize) -> Vec<u8> {
    const END: &str = r#""}"#;
    let mut json = Vec::from(format!(r#"{{"id":"{id}","pad":""#));
    if json.len() + END.len() > size {
        json = Vec::from(r#"{"pad":""#);
    }
    json.resize(size - END.len(), b'x');
    json.extend(END.as_bytes());
    json
}

/// The digits that it takes to number `count` things from 0.
pub(super) fn width(count: u32) -> usize {
    (count - 1).to_string().len()
}
