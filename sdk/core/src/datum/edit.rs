use std::collections::{BTreeMap, HashMap};

use prost::Message as _;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

use super::datum::Datum;
use super::metadata::{FALLBACK_KIND, FALLBACK_REASON};
use super::owned::SinkRequest;
use super::time::{ABSENT, timestamp};

/// A datum that is being made or changed. The primary sink's server never needs one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Draft {
    pub(crate) fields: Request,
}

impl Draft {
    pub(crate) fn of(datum: &Datum) -> Self {
        let fields = Request::decode(datum.encoded());
        Self {
            fields: fields.expect("prost takes whatever a datum's check does"),
        }
    }

    pub(crate) fn finish(self) -> Datum {
        Datum::decode(self.fields.encode_to_vec().into()).expect("prost writes valid protobuf")
    }

    pub(crate) fn metadata(&mut self) -> &mut Metadata {
        self.fields.metadata.get_or_insert_default()
    }

    pub(crate) fn set_user(&mut self, (group, key): (&str, &str), value: impl Into<Vec<u8>>) {
        let group = self
            .metadata()
            .user_metadata
            .entry(group.into())
            .or_default();
        group.key_value.insert(key.into(), value.into());
    }

    pub(crate) fn set_system(&mut self, (group, key): (&str, &str), value: impl Into<Vec<u8>>) {
        let group = self
            .metadata()
            .sys_metadata
            .entry(group.into())
            .or_default();
        group.key_value.insert(key.into(), value.into());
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
            addition.set_system(FALLBACK_REASON, text);
        }
        if let Some(kind) = kind {
            addition.set_system(FALLBACK_KIND, kind);
        }
        // Protobuf merges messages by concatenation.
        let merged = [self.encoded(), &addition.fields.encode_to_vec()].concat();
        Self::decode(merged.into()).expect("both parts are valid")
    }
}

impl From<SinkRequest> for Datum {
    fn from(request: SinkRequest) -> Self {
        let present = |time| (time != ABSENT).then(|| timestamp(time));
        let fields = Request {
            id: request.id,
            keys: request.keys,
            value: request.value,
            event_time: present(request.event_time),
            watermark: present(request.watermark),
            headers: request.headers,
            metadata: Some(Metadata {
                user_metadata: owned(request.user_metadata.decoded()),
                sys_metadata: owned(request.system_metadata.decoded()),
                ..Metadata::default()
            }),
        };
        Draft { fields }.finish()
    }
}

fn owned(groups: BTreeMap<&str, BTreeMap<&str, &[u8]>>) -> HashMap<String, KeyValueGroup> {
    let mut owned = HashMap::new();
    for (name, entries) in groups {
        let entries = entries.into_iter();
        let key_value = entries
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        owned.insert(name.to_owned(), KeyValueGroup { key_value });
    }
    owned
}
