//! Creates a table's index and its alias, and reads its mapping.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use udsink_core::BoxError;
use udsink_core::connector::warn_throttled;
use udsink_http::sinks::{HttpReply, SearchClient};

use super::version::Versions;

/// After this time the mapping is read again, in case the index was changed or deleted.
const MAPPING_LIFE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct Index {
    pub(super) name: String,
    pub(super) versions: Versions,
    alias: String,
    mapping: Mutex<Option<(Instant, Arc<Mapping>)>>,
}

/// The types of an index's fields.
#[derive(Debug, Default)]
pub(super) struct Mapping {
    fields: HashMap<String, Mapped>,
    has_warned: [AtomicBool; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mapped {
    Number,
    Date,
    Object,
    Other,
}

/// What is logged once for each reading of a mapping, and not for each document.
#[derive(Debug, Clone, Copy)]
pub(super) enum Warning {
    EncodedForm,
    NoSchema,
}

impl Index {
    pub(super) fn new(prefix: &str, name: &str) -> Self {
        Self {
            name: format!("{prefix}{name}"),
            versions: Versions::default(),
            alias: name.to_owned(),
            mapping: Mutex::default(),
        }
    }

    /// The mapping, once the index and its alias exist.
    ///
    /// Writing needs none of the three, so a refusal is only logged. If it was about the index, the
    /// write meets it too.
    pub(super) async fn mapping(&self, client: &SearchClient) -> Result<Arc<Mapping>, BoxError> {
        let mut known = self.mapping.lock().await;
        if let Some((read_at, mapping)) = &*known
            && read_at.elapsed() < MAPPING_LIFE
        {
            return Ok(mapping.clone());
        }
        let path = [&*self.name, "_mapping"];
        let mut reply = client.request(Method::GET, &path, None).await?;
        if reply.status() == 404 {
            self.create(client).await?;
            reply = client.request(Method::GET, &path, None).await?;
        }
        self.check(&reply, "read the mapping");
        self.add_alias(client).await?;

        let mapping = Arc::new(Mapping::parse(&reply.json().unwrap_or_default()));
        *known = Some((Instant::now(), mapping.clone()));
        Ok(mapping)
    }

    /// Another replica may be first, so the reply does not matter.
    async fn create(&self, client: &SearchClient) -> Result<(), BoxError> {
        // By default a fraction gets 32 bits, and a `NaN` makes the server refuse its whole row.
        let fractions = json!({
            "match_mapping_type": "double",
            "mapping": {"type": "double", "ignore_malformed": true},
        });
        let settings =
            json!({"mappings": {"dynamic_templates": [{"udsink_fractions": fractions}]}});
        let body = Some(settings.to_string().into());
        client.request(Method::PUT, &[&self.name], body).await?;
        Ok(())
    }

    /// An alias that exists is left alone, because it may have the user's own filter or index.
    async fn add_alias(&self, client: &SearchClient) -> Result<(), BoxError> {
        let path = ["_alias", &self.alias];
        let mut reply = client.request(Method::GET, &path, None).await?;
        if reply.status() == 404 {
            let alias = json!({"filter": {"bool": {"must_not": {"term": {"__deleted": true}}}}});
            let path = [&*self.name, "_alias", &self.alias];
            let body = Some(alias.to_string().into());
            reply = client.request(Method::PUT, &path, body).await?;
        }
        self.check(&reply, "create the alias that hides deleted rows");
        Ok(())
    }

    fn check(&self, reply: &HttpReply, action: &str) {
        if reply.status().is_success() {
            return;
        }
        let body: Value = reply.json().unwrap_or_default();
        warn_throttled!(
            index = self.name,
            status = reply.status().as_u16(),
            error = body["error"]["type"].as_str(),
            "cannot {action}: check the user's permissions, and that no index has the table's name"
        );
    }
}

impl Mapping {
    /// The reply has an entry for the index, under a name that differs if ours is an alias.
    fn parse(reply: &Value) -> Self {
        let mut mapping = Self::default();
        for index in reply.as_object().into_iter().flat_map(|all| all.values()) {
            let properties = index["mappings"]["properties"].as_object();
            for (name, field) in properties.into_iter().flatten() {
                let mapped = match field["type"].as_str().unwrap_or("object") {
                    "long" | "integer" | "short" | "byte" | "unsigned_long" | "double"
                    | "float" | "half_float" | "scaled_float" => Mapped::Number,
                    "date" | "date_nanos" => Mapped::Date,
                    "object" => Mapped::Object,
                    _ => Mapped::Other,
                };
                mapping.fields.insert(name.clone(), mapped);
            }
        }
        mapping
    }

    pub(super) fn field(&self, name: &str) -> Mapped {
        self.fields.get(name).copied().unwrap_or(Mapped::Other)
    }

    pub(super) fn is_first_warning(&self, warning: Warning) -> bool {
        !self.has_warned[warning as usize].swap(true, Relaxed)
    }
}
