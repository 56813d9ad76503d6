use std::collections::HashMap;

use udsink_proto::metadata;

/// What goes to the on-success sink in place of the original. The id, the headers and the times
/// stay the original's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    /// The keys. With `None`, an [`Outcome`](crate::Outcome) keeps the original's, whereas a
    /// [`Response`](crate::Response) erases them, as in the official crate.
    pub keys: Option<Vec<String>>,
    /// The payload.
    pub value: Vec<u8>,
    /// User metadata by group. `None` keeps the original's.
    pub user_metadata: Option<HashMap<String, KeyValueGroup>>,
}

impl Message {
    /// A message with this payload.
    pub fn new(value: Vec<u8>) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }

    /// Sets the keys.
    #[must_use]
    pub fn with_keys(mut self, keys: Vec<String>) -> Self {
        self.keys = Some(keys);
        self
    }

    /// Replaces the user metadata.
    #[must_use]
    pub fn with_user_metadata(mut self, user_metadata: HashMap<String, KeyValueGroup>) -> Self {
        self.user_metadata = Some(user_metadata);
        self
    }

    /// Wraps it as [`Response::on_success`](crate::Response::on_success) takes it.
    pub fn build(self) -> Option<Self> {
        Some(self)
    }
}

/// One group of a [`Message`]'s user metadata.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyValueGroup {
    /// The values by key.
    pub key_value: HashMap<String, Vec<u8>>,
}

/// A [`Message`]'s user metadata, in the types of the wire contract.
pub(crate) fn wire_groups(
    groups: HashMap<String, KeyValueGroup>,
) -> HashMap<String, metadata::KeyValueGroup> {
    let wire = |(name, KeyValueGroup { key_value })| (name, metadata::KeyValueGroup { key_value });
    groups.into_iter().map(wire).collect()
}

impl From<HashMap<String, Vec<u8>>> for KeyValueGroup {
    fn from(key_value: HashMap<String, Vec<u8>>) -> Self {
        Self { key_value }
    }
}

impl From<HashMap<String, String>> for KeyValueGroup {
    fn from(texts: HashMap<String, String>) -> Self {
        let entries = texts
            .into_iter()
            .map(|(key, text)| (key, text.into_bytes()));
        Self {
            key_value: entries.collect(),
        }
    }
}
