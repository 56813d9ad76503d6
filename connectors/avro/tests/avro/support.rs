use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use udsink::stages::Avro;
use udsink::{Batch, BoxSinker, Outcome, Outcomes, ResponseType, Sinker, convert, testing};
use udsink_testkit::Mock;
use udsink_testkit::registry::{Registry, framed};

/// The values that have reached a sink.
#[derive(Clone, Default)]
pub(crate) struct Stored(Arc<Mutex<Vec<String>>>);

impl Stored {
    pub(crate) fn sink(&self) -> impl Sinker + Send + Sync + use<> {
        let stored = self.clone();
        udsink::batch(convert::utf8, async move |values: Batch<String>| {
            stored.0.lock().extend(values.values().cloned());
            Ok(())
        })
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// The stage, with its registry and a sink behind it.
pub(crate) struct Pipeline {
    pub(crate) registry: Mock,
    pub(crate) stored: Stored,
    pub(crate) sink: BoxSinker,
}

impl Pipeline {
    pub(crate) fn new(registry: Mock) -> Self {
        let stored = Stored::default();
        let avro = Avro::new(registry.url("")).unwrap();
        Self {
            sink: Box::new(avro.then(stored.sink())),
            registry,
            stored,
        }
    }

    /// With one schema, whose id is 1.
    pub(crate) fn of(schema: impl ToString) -> Self {
        Self::new(Registry::default().with_schema(1, schema).start())
    }

    pub(crate) async fn send(&self, values: impl IntoIterator<Item = Vec<u8>>) -> Outcomes {
        testing::send(&self.sink, values.into_iter().map(testing::request)).await
    }

    /// The JSON of a value of schema 1, or why it was diverted.
    pub(crate) async fn decode(&self, parts: &[&[u8]]) -> Result<String, String> {
        let outcomes = self.send([framed(1, parts)]).await;
        match self.stored.take().pop() {
            Some(json) => Ok(json),
            None => Err(why_diverted(&outcomes[0])),
        }
    }

    /// The path and query of each request to the registry.
    pub(crate) fn asked(&self) -> Vec<String> {
        let requests = self.registry.received();
        requests.iter().map(|it| it.uri.to_string()).collect()
    }
}

/// The kind and the reason.
#[track_caller]
pub(crate) fn why_diverted(outcome: &Outcome) -> String {
    assert_eq!(
        outcome.response_type(),
        ResponseType::FallBack,
        "{outcome:?}"
    );
    format!(
        "{}: {}",
        outcome.reason_kind().unwrap(),
        outcome.reason().unwrap()
    )
}

#[track_caller]
pub(crate) fn assert_refused(result: Result<String, String>, kind: &str, cause: &str) {
    let reason = result.unwrap_err();
    assert!(
        reason.starts_with(kind) && reason.contains(cause),
        "{reason}"
    );
}

pub(crate) fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let field = |(name, schema): &(&str, Value)| json!({"name": name, "type": schema});
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field))})
}

pub(crate) fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}
