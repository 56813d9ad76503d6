use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use prost::Message as _;
use udsink_proto::Timestamp;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

use super::datum::Datum;
use super::metadata::{FALLBACK_KIND, FALLBACK_REASON, RETRY_COUNT, SystemMetadata, UserMetadata};

/// A datum that is being made or changed. The primary sink's server never needs one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Draft(Request);

impl Draft {
    pub(crate) fn of(datum: &Datum) -> Self {
        Self(Request::decode(datum.encoded()).expect("prost takes whatever a datum's check does"))
    }

    pub(crate) fn finish(self) -> Datum {
        Datum::decode(self.0.encode_to_vec().into()).expect("prost writes valid protobuf")
    }

    pub(crate) fn set_id(&mut self, id: String) {
        self.0.id = id;
    }

    pub(crate) fn set_keys(&mut self, keys: Vec<String>) {
        self.0.keys = keys;
    }

    pub(crate) fn set_value(&mut self, value: Vec<u8>) {
        self.0.value = value;
    }

    pub(crate) fn set_event_time(&mut self, time: Option<DateTime<Utc>>) {
        self.0.event_time = time.map(timestamp);
    }

    pub(crate) fn set_watermark(&mut self, time: Option<DateTime<Utc>>) {
        self.0.watermark = time.map(timestamp);
    }

    pub(crate) fn headers(&mut self) -> &mut HashMap<String, String> {
        &mut self.0.headers
    }

    pub(crate) fn user_group(&mut self, name: String) -> &mut HashMap<String, Vec<u8>> {
        &mut self
            .metadata()
            .user_metadata
            .entry(name)
            .or_default()
            .key_value
    }

    pub(crate) fn system_group(&mut self, name: String) -> &mut HashMap<String, Vec<u8>> {
        &mut self
            .metadata()
            .sys_metadata
            .entry(name)
            .or_default()
            .key_value
    }

    pub(crate) fn clear_user_metadata(&mut self) {
        self.metadata().user_metadata.clear();
    }

    pub(crate) fn remove_system_group(&mut self, name: &str) {
        self.metadata().sys_metadata.remove(name);
    }

    pub(crate) fn set_retry_count(&mut self, count: u32) {
        let (group, key) = RETRY_COUNT;
        let count = count.to_string().into_bytes();
        self.system_group(group.into()).insert(key.into(), count);
    }

    pub(crate) fn set_fallback_reason(&mut self, reason: String) {
        let (group, key) = FALLBACK_REASON;
        self.system_group(group.into())
            .insert(key.into(), reason.into());
    }

    pub(crate) fn set_fallback_kind(&mut self, kind: String) {
        let (group, key) = FALLBACK_KIND;
        self.system_group(group.into())
            .insert(key.into(), kind.into());
    }

    pub(super) fn set_metadata(&mut self, user: &UserMetadata, system: &SystemMetadata) {
        self.metadata().user_metadata = groups(user.decoded());
        self.metadata().sys_metadata = groups(system.decoded());
    }

    fn metadata(&mut self) -> &mut Metadata {
        self.0.metadata.get_or_insert_default()
    }
}

impl Datum {
    /// This message as a fallback sink gets it.
    pub(crate) fn with_reason(&self, text: Option<&str>, kind: Option<&str>) -> Self {
        if text.is_none() && kind.is_none() {
            return self.clone();
        }
        let mut addition = Draft::default();
        if let Some(text) = text {
            addition.set_fallback_reason(text.to_owned());
        }
        if let Some(kind) = kind {
            addition.set_fallback_kind(kind.to_owned());
        }
        // Protobuf merges messages by concatenation.
        let merged = [self.encoded(), &addition.0.encode_to_vec()].concat();
        Self::decode(merged.into()).expect("both parts are valid")
    }
}

fn timestamp(time: DateTime<Utc>) -> Timestamp {
    Timestamp {
        seconds: time.timestamp(),
        nanos: time.timestamp_subsec_nanos().cast_signed(),
    }
}

fn groups(groups: BTreeMap<&str, BTreeMap<&str, &[u8]>>) -> HashMap<String, KeyValueGroup> {
    let owned = |(name, group): (&str, BTreeMap<&str, &[u8]>)| {
        let entries = group
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        let key_value = entries.collect();
        (name.to_owned(), KeyValueGroup { key_value })
    };
    groups.into_iter().map(owned).collect()
}
