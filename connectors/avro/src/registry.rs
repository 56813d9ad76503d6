//! Gets schemas from a registry with Confluent's API, and keeps them.

use std::collections::HashSet;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use udsink_core::BoxError;
use udsink_core::connector::SetupError;
use udsink_http::sinks::{Http, HttpClient, HttpReply, Method, StatusCode, Verdict};

use crate::schema::Schema;

/// About 800 of Debezium's schemas for narrow tables.
const CACHE_BYTES: usize = 64 << 20;

/// The limits of one schema, with all that it refers to.
const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_REFERENCES: usize = 1000;

/// What a schema id says about the rest of a value. It never changes.
pub(crate) enum Format {
    Avro(Schema),
    Json,
    /// The schema is of no use, for this reason.
    Refused {
        kind: &'static str,
        reason: String,
    },
}

/// The registry's answer about an id.
#[derive(Clone)]
pub(crate) enum Lookup {
    Found(Arc<Format>),
    /// What it lacks. It may have it later, as a replica does that is behind.
    Missing(String),
}

pub(crate) struct Registry {
    pub(crate) client: HttpClient,
    cache: Mutex<Cache>,
    /// Held during a fetch, so that streams that need one schema ask for it once.
    fetching: tokio::sync::Mutex<()>,
}

/// A schema as the registry gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize, Clone, PartialEq, Eq, Hash)]
struct Reference {
    subject: String,
    version: i32,
}

impl Registry {
    pub(crate) fn new(http: Http) -> Result<Self, SetupError> {
        Ok(Self {
            client: http.classify(classify).client()?,
            cache: Mutex::new(Cache::new(CACHE_BYTES)),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    /// An error is the registry's fault, and says nothing about the id.
    pub(crate) async fn look_up(&self, id: i32) -> Result<Lookup, BoxError> {
        let cached = || self.cache.lock().get(id).map(Lookup::Found);
        if let Some(found) = cached() {
            return Ok(found);
        }
        let _fetching = self.fetching.lock().await;
        if let Some(found) = cached() {
            return Ok(found);
        }
        let lookup = self.fetch(id).await?;
        if let Lookup::Found(format) = &lookup {
            self.cache.lock().insert(id, format.clone());
        }
        Ok(lookup)
    }

    async fn fetch(&self, id: i32) -> Result<Lookup, BoxError> {
        let Some(root) = get(&self.client, &["schemas", "ids", &id.to_string()]).await? else {
            return Ok(Lookup::Missing(format!("the registry has no schema {id}")));
        };
        let format = match root.schema_type.as_deref() {
            None | Some("AVRO") => return self.fetch_references(id, root).await,
            Some("JSON") => Format::Json,
            Some("PROTOBUF") => Format::unsupported(id, "Protobuf"),
            Some(other) => Format::unsupported(id, other),
        };
        Ok(format.into())
    }

    async fn fetch_references(&self, id: i32, root: Registered) -> Result<Lookup, BoxError> {
        // Old messages still need a version that has since been deleted.
        let client = self.client.with_query("deleted", "true");
        let mut texts = vec![root.schema];
        let mut wanted = root.references.unwrap_or_default();
        let mut seen = HashSet::new();
        loop {
            let bytes: usize = texts.iter().map(String::len).sum();
            if bytes > MAX_TEXT_BYTES || seen.len() + wanted.len() > MAX_REFERENCES {
                let cause = "with its references, it is over 4 MiB or 1,000 schemas";
                return Ok(Format::invalid(id, cause.into()).into());
            }
            let Some(reference) = wanted.pop() else {
                break;
            };
            let Reference { subject, version } = &reference;
            let path = ["subjects", subject, "versions", &version.to_string()];
            let Some(found) = get(&client, &path).await? else {
                return Ok(Lookup::Missing(format!(
                    "the registry has no version {version} of {subject}, which schema {id} refers to"
                )));
            };
            seen.insert(reference);
            // One schema can be in several subjects, and the root can be among its own references.
            if !texts.contains(&found.schema) {
                texts.push(found.schema);
            }
            wanted.extend(found.references.unwrap_or_default());
            wanted.retain(|reference| !seen.contains(reference));
        }
        let format = match Schema::parse(&texts) {
            Ok(schema) => Format::Avro(schema),
            Err(cause) => Format::invalid(id, cause),
        };
        Ok(format.into())
    }
}

/// Gives `None` if the registry says that it has no such schema.
async fn get(client: &HttpClient, path: &[&str]) -> Result<Option<Registered>, BoxError> {
    let reply = client.request(Method::GET, path, None).await?;
    if reply.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    // Not the parser's error, which may quote the reply, and with it a secret.
    let not_a_schema = "the schema registry's reply is not a schema: check the registry's URL";
    Ok(Some(reply.json().map_err(|_| not_a_schema)?))
}

/// Only a 404 with a registry's own code is about the schema. A wrong URL gives a 404 for every
/// schema, and so do some proxies while the registry is down.
fn classify(reply: &HttpReply) -> Result<(), BoxError> {
    #[derive(Deserialize)]
    struct Refusal {
        error_code: u32,
    }

    if reply.status() == StatusCode::NOT_FOUND {
        return match reply.json::<Refusal>().map(|refusal| refusal.error_code) {
            // No such subject, version or schema.
            Ok(40401..=40403) => Ok(()),
            _ => Verdict::Failed.explain("no schema registry is at this URL", ""),
        };
    }
    reply.verdict().into()
}

impl Format {
    fn unsupported(id: i32, name: &str) -> Self {
        Self::Refused {
            kind: "unsupported_schema",
            reason: format!("schema {id} is {name:.100}, and only Avro and JSON can be decoded"),
        }
    }

    fn invalid(id: i32, cause: BoxError) -> Self {
        Self::Refused {
            kind: "invalid_schema",
            reason: format!("schema {id} cannot be used: {:.500}", cause.to_string()),
        }
    }

    fn memory(&self) -> usize {
        let inside = match self {
            Self::Avro(schema) => schema.memory,
            Self::Json => 0,
            Self::Refused { reason, .. } => reason.capacity(),
        };
        // With the cache's own entry.
        size_of::<Self>() + 128 + inside
    }
}

impl From<Format> for Lookup {
    fn from(format: Format) -> Self {
        Self::Found(Arc::new(format))
    }
}

/// Forgets the schemas that were used longest ago.
struct Cache {
    formats: LruCache<i32, Arc<Format>>,
    bytes: usize,
    max_bytes: usize,
}

impl Cache {
    fn new(max_bytes: usize) -> Self {
        Self {
            formats: LruCache::unbounded(),
            bytes: 0,
            max_bytes,
        }
    }

    fn get(&mut self, id: i32) -> Option<Arc<Format>> {
        self.formats.get(&id).cloned()
    }

    /// The id must be new. Its schema is kept even if it alone is over the bound.
    fn insert(&mut self, id: i32, format: Arc<Format>) {
        self.bytes += format.memory();
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.formats.pop_lru()
        {
            self.bytes -= oldest.memory();
        }
        self.formats.put(id, format);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_forgets_the_schema_that_was_used_longest_ago() {
        let mut cache = Cache::new(3 * Format::Json.memory());
        for id in 1..=3 {
            cache.insert(id, Arc::new(Format::Json));
        }
        cache.get(1);
        cache.insert(4, Arc::new(Format::Json));
        let kept = [1, 2, 3, 4].map(|id| cache.get(id).is_some());
        assert_eq!(kept, [true, false, true, true]);

        let large = Schema::parse(&[r#"["null", "int", "long", "string"]"#.into()]).unwrap();
        cache.insert(5, Arc::new(Format::Avro(large)));
        assert_eq!(cache.formats.len(), 1);
        assert!(cache.get(5).is_some());
    }
}
