//! Puts the client under the delivery driver.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use tower::util::BoxCloneService;

use super::body;
use super::builder::{Http, mistake};
use super::client::Client;
use super::reply::Sent;
use super::settings::Results;
use udsink_core::adapter::{BatchSink, EachSink};
use udsink_core::connector::SetupError;
use udsink_core::connector::describe;
use udsink_core::convert::{self, Convert};
use udsink_core::{Batch, BoxError, Datum, Item};

const JSON: &str = "application/json";

type Singly = EachSink<Bytes, BoxCloneService<Item<Bytes>, (), BoxError>>;
type InChunks<T> = BatchSink<T, BoxCloneService<Batch<T>, Results, BoxError>>;

impl Http {
    /// Posts each message alone, up to 256 at once, as `application/json` unless a
    /// [`header`](Self::header) says otherwise. The encoder, which is any [converter](udsink_core::convert) to text or bytes, gives the body.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower::limit::RateLimitLayer;
    /// use udsink::{convert, sinks::Http};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
    /// let sink = Http::new("https://hooks.example.com/orders")
    ///     .each(convert::bytes)?
    ///     .layer(RateLimitLayer::new(100, Duration::from_secs(1)));
    /// # Ok(()) }
    /// ```
    pub fn each<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        self,
        encode: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<Singly, SetupError> {
        let client = self.client(JSON)?;
        let sender = client.clone();
        let post = move |item: Item<Bytes>| {
            let client = sender.clone();
            async move {
                let sent = Sent {
                    datums: vec![item.datum],
                    batch: None,
                };
                client.send(sent, item.value).await?.into_iter().collect()
            }
        };
        let service = BoxCloneService::new(tower::service_fn(post));
        let sink = udsink_core::each_service(routable(&client, encode.map(Into::into)), service);
        let sink = sink
            .adaptive_concurrency(256)
            .timeout(client.settings.timeout);
        Ok(match client.settings.route.depends_on_the_message() {
            true => sink
                .partition_by(move |item: &Item<_>| client.settings.route.partition(&item.datum)),
            false => sink,
        })
    }

    /// Posts chunks as JSON Lines, of type `application/x-ndjson`: each value as it came, on one
    /// line. A value that is not JSON is poison. The limits are those of [`batch`](Self::batch).
    pub fn json_lines(self) -> Result<InChunks<Box<RawValue>>, SetupError> {
        let build = |values: &Batch<_>| Ok(body::json_lines(values));
        self.chunked("application/x-ndjson", convert::json, build)
    }

    /// Like [`json_lines`](Self::json_lines), as one array of type `application/json`.
    pub fn json_array(self) -> Result<InChunks<Box<RawValue>>, SetupError> {
        self.batch(convert::json, |values| Ok(body::json_array(values)?))
    }

    /// Posts chunks in a body that `build` makes, as `application/json` unless a
    /// [`header`](Self::header) says otherwise.
    ///
    /// A chunk has up to 1,000 messages and 1 MB of values, and up to 64 go at once.
    ///
    /// ```
    /// use serde_json::json;
    /// use udsink::{convert, sinks::Http};
    ///
    /// let sink = Http::new("https://logs.example.com/ingest")
    ///     .batch(convert::utf8, |lines| {
    ///         Ok(json!({"lines": lines.values().collect::<Vec<_>>()}).to_string())
    ///     })?
    ///     .chunks(100, 256 << 10);
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn batch<T: Send + Sync + 'static, E: Into<BoxError> + 'static, B: Into<Bytes>>(
        self,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        build: impl Fn(&Batch<T>) -> Result<B, BoxError> + Send + Sync + 'static,
    ) -> Result<InChunks<T>, SetupError> {
        self.chunked(JSON, convert, build)
    }

    fn chunked<T: Send + Sync + 'static, E: Into<BoxError> + 'static, B: Into<Bytes>>(
        self,
        content_type: &'static str,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        build: impl Fn(&Batch<T>) -> Result<B, BoxError> + Send + Sync + 'static,
    ) -> Result<InChunks<T>, SetupError> {
        let (client, build) = (self.client(content_type)?, Arc::new(build));
        let sender = client.clone();
        let post = move |batch: Batch<T>| {
            let (client, build) = (sender.clone(), build.clone());
            async move {
                let body: Bytes = build(&batch)?.into();
                let sent = Sent {
                    datums: batch.iter().map(|item| item.datum.clone()).collect(),
                    batch: Some(Box::new(batch)),
                };
                client.send(sent, body).await
            }
        };
        let service = BoxCloneService::new(tower::service_fn(post));
        let sink =
            udsink_core::batch_service(routable(&client, convert), service).chunks(1000, 1_000_000);
        let sink = sink
            .adaptive_concurrency(64)
            .timeout(client.settings.timeout);
        Ok(match client.settings.route.depends_on_the_message() {
            true => sink
                .partition_by(move |item: &Item<_>| client.settings.route.partition(&item.datum)),
            false => sink,
        })
    }

    fn client(self, content_type: &'static str) -> Result<Arc<Client>, SetupError> {
        let settings = self.settings?;
        if let Some(name) = settings.route.unfilled() {
            let cause = format!(
                "it has the placeholder {{{name}}}, which this program does not fill; check its \
                 spelling, or call `fill`"
            );
            return Err(mistake("use the URL", cause));
        }
        let client = Client::new(settings, content_type).map_err(|error| {
            let remedy = "check SSL_CERT_FILE and SSL_CERT_DIR";
            mistake("set up TLS", format!("{}; {remedy}", describe(&error)))
        })?;
        Ok(Arc::new(client))
    }
}

/// A converter that also refuses a message from which no URL can be made.
fn routable<T, E: Into<BoxError>, C: Fn(&Datum) -> Result<T, E>>(
    client: &Arc<Client>,
    convert: C,
) -> impl Fn(&Datum) -> Result<T, BoxError> + use<T, E, C> {
    let client = client.clone();
    move |datum| {
        // Converting comes first, because a message that is skipped needs no URL.
        let value = convert(datum).map_err(Into::into)?;
        client.settings.route.texts(datum)?;
        Ok(value)
    }
}
