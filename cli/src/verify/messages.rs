//! A run's messages. Each is known by its index, and is made from a template when it is sent.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use udsink_proto::sink::v1::sink_request::Request;

use super::placeholders::{KEY, MARK, VERSION};
use super::templates::Template;
use super::{args::Args, marks::Marks, plan::Plan, schedule::Schedule};

const REUSED_IDS: u32 = 1000;
/// Keys and versions have nine digits: they fit a 32-bit column, sort the same way as text, and
/// are too short to be marks.
const FIRST_KEYS: Range<u32> = 200_000_000..990_000_000;
const FIRST_VERSION: u32 = 100_000_001;

pub(super) struct Messages {
    pub(super) templates: Vec<Template>,
    pub(super) marks: Marks,
    /// `None` if no template has a key. The templates are then taken in turn.
    pub(super) schedule: Option<Schedule>,
    first_key: u32,
    first_event_time: SystemTime,
    /// How many different ids there are.
    ids: u32,
}

impl Messages {
    pub(super) fn new(args: &Args, templates: Vec<Template>, plan: &Plan) -> Self {
        let count = args.messages();
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Self {
            schedule: (plan.keys > 0).then(|| Schedule::draw(&templates, plan)),
            templates,
            marks: Marks::random(count),
            // Not from the seed, so that the rows of an earlier run have other keys.
            first_key: fastrand::u32(FIRST_KEYS),
            first_event_time: UNIX_EPOCH + Duration::from_millis(now.saturating_sub(count.into())),
            ids: if args.reuse_ids { REUSED_IDS } else { u32::MAX },
        }
    }

    /// The place of a message's template in [`Self::templates`].
    pub(super) fn template_index(&self, index: u32) -> usize {
        match &self.schedule {
            Some(schedule) => schedule.template(index),
            None => index as usize % self.templates.len(),
        }
    }

    pub(super) fn template(&self, index: u32) -> &Template {
        &self.templates[self.template_index(index)]
    }

    /// Which of the run's keys a message has, counted from 0.
    pub(super) fn key_index(&self, index: u32) -> Option<u32> {
        self.schedule.as_ref()?.key(index)
    }

    /// The value of a message's `{{key}}`.
    pub(super) fn key(&self, index: u32) -> Option<u32> {
        Some(self.first_key + self.schedule.as_ref()?.key_number(index)?)
    }

    /// Two messages have the same id only if this is the same for both.
    pub(super) fn id_index(&self, index: u32) -> u32 {
        index % self.ids
    }

    /// The message as the engine sends it.
    pub(super) fn request(&self, index: u32, retry_count: u32) -> Request {
        let template = self.template(index);
        let mut request = template.request.clone();
        if !template.has_own_id {
            // New in each run, for a sink that drops the ids it knows. In hex, so that it is no mark.
            request.id = format!("verify-{:x}-0", self.marks.of(self.id_index(index)));
        }
        MARK.fill(&mut request, &self.marks.of(index).to_string());
        if template.has_version {
            VERSION.fill(&mut request, &(FIRST_VERSION + index).to_string());
        }
        if let Some(key) = self.key(index).map(|key| key.to_string()) {
            KEY.fill(&mut request, &key);
            if request.keys.is_empty() {
                let name = template.key_name.clone().filter(|name| !name.is_empty());
                request.keys.extend(name);
                request.keys.push(key);
            }
        }
        if template.has_key() || template.has_version {
            let time = self.first_event_time + Duration::from_millis(index.into());
            request.event_time = Some(time.into());
        }
        let groups = &mut request.metadata.get_or_insert_default().sys_metadata;
        let sink = &mut groups.entry("sink".to_owned()).or_default().key_value;
        sink.insert("retry_count".to_owned(), retry_count.to_string().into());
        request
    }
}
