use std::{collections::HashMap, ops::Range, sync::Arc, sync::atomic::Ordering, time::SystemTime};

use udsink_proto::metadata::KeyValueGroup;
use udsink_proto::sink::v1::sink_request::Request;

use super::plan::Plan;

/// Messages that are made as they are sent, so that a large payload is not held 5,000 times.
/// A clone yields the same messages again.
#[derive(Clone)]
pub(crate) struct Messages {
    plan: Arc<Plan>,
    first_id: usize,
    left: Range<usize>,
}

impl Messages {
    pub(super) fn new(plan: Arc<Plan>, count: usize) -> Self {
        Self {
            first_id: plan.ids_used.fetch_add(count, Ordering::Relaxed),
            plan,
            left: 0..count,
        }
    }
}

impl Iterator for Messages {
    type Item = Request;

    fn next(&mut self) -> Option<Request> {
        let index = self.left.next()?;
        let payloads = &self.plan.payloads;
        let mut request = payloads[index % payloads.len()].clone();
        // New for each run, so that a sink which remembers ids still does its work.
        request.id = format!("check-{}{:06}-0", self.plan.started, self.first_id + index);
        request.watermark = request.watermark.or(request.event_time);
        Some(request)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Messages {}

/// What is sent when there is no input.
pub(crate) fn default_payload() -> Request {
    let mut request = Request {
        keys: vec!["udsink-check".to_owned()],
        value: br#"{"source":"udsink check"}"#.to_vec(),
        event_time: Some(SystemTime::now().into()),
        ..Request::default()
    };
    set_retry_count(&mut request, 0);
    request
}

pub(crate) fn set_retry_count(request: &mut Request, count: u32) {
    let groups = &mut request.metadata.get_or_insert_default().sys_metadata;
    let sink = &mut groups.entry("sink".to_owned()).or_default().key_value;
    sink.insert("retry_count".to_owned(), count.to_string().into());
}

/// A metadata group of one entry.
pub(crate) fn group(key: &str, value: &[u8]) -> KeyValueGroup {
    KeyValueGroup {
        key_value: HashMap::from([(key.to_owned(), value.to_vec())]),
    }
}
