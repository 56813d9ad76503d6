//! Puts the transport under the delivery driver.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use tower::util::BoxCloneService;
use udsink_core::adapter::{BatchSink, EachSink};
use udsink_core::connector::SetupError;
use udsink_core::convert::{self, Convert};
use udsink_core::{Batch, BoxError, Datum, Item};

use crate::builder::Http;
use crate::maybe_stored::MaybeStored;
use crate::reply::{HttpReply, Sent};
use crate::settings::{Results, Settings};
use crate::transport::{JSON, Transport};
use crate::{body, judge};

type Singly = EachSink<Bytes, BoxCloneService<Item<Bytes>, (), BoxError>>;
pub(crate) type InChunks<T, V = ()> = BatchSink<T, BoxCloneService<Batch<T>, Results<V>, BoxError>>;

impl Http {
    /// Posts each message alone, up to 256 at once, as `application/json` unless a
    /// [`header`](Self::header) says otherwise. The encoder gives the body. It is any
    /// [converter](udsink_core::convert::Convert) to text or bytes.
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
        let transport = Transport::new(self.settings?, JSON)?;
        let sender = transport.clone();
        let maybe_stored = MaybeStored::new();
        let post = move |item: Item<Bytes>| {
            let transport = sender.clone();
            let maybe_stored = maybe_stored.clone();
            async move {
                let post = async {
                    let sent = Sent::one(item.datum.clone());
                    let reply = transport.post(sent, item.value).await?;
                    judge::items(&transport.settings, &reply, judge::stored)
                };
                let results = maybe_stored
                    .post_once(std::slice::from_ref(&item.datum), post)
                    .await?;
                results.into_iter().collect()
            }
        };
        let service = BoxCloneService::new(tower::service_fn(post));
        let convert = routable(&transport, encode.map(Into::into));
        let mut sink = udsink_core::each_service(convert, service)
            .adaptive_concurrency(256)
            .timeout(transport.settings.timeout);
        if let Some(partition) = partition(&transport) {
            sink = sink.partition_by(partition);
        }
        Ok(sink)
    }

    /// Posts chunks as JSON Lines, of type `application/x-ndjson`: each value as it came, on one
    /// line. A value that is not JSON is poison. The limits are those of [`batch`](Self::batch).
    pub fn json_lines(self) -> Result<InChunks<Box<RawValue>>, SetupError> {
        let build = |values: &Batch<_>| Ok(body::json_lines(values));
        self.chunked("application/x-ndjson", convert::json, build, judge::stored)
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
        self.chunked(JSON, convert, build, judge::stored)
    }

    /// `read` makes each message's result from a successful reply.
    pub(crate) fn chunked<T, E, B, V>(
        self,
        content_type: &'static str,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        build: impl Fn(&Batch<T>) -> Result<B, BoxError> + Send + Sync + 'static,
        read: impl Fn(&Settings, &HttpReply) -> Result<Results<V>, BoxError> + Send + Sync + 'static,
    ) -> Result<InChunks<T, V>, SetupError>
    where
        T: Send + Sync + 'static,
        E: Into<BoxError> + 'static,
        B: Into<Bytes>,
    {
        let transport = Transport::new(self.settings?, content_type)?;
        let sender = transport.clone();
        let build = Arc::new(build);
        let read = Arc::new(read);
        let maybe_stored = MaybeStored::new();
        let post = move |batch: Batch<T>| {
            let maybe_stored = maybe_stored.clone();
            let transport = sender.clone();
            let build = build.clone();
            let read = read.clone();
            async move {
                let datums = Vec::from_iter(batch.iter().map(|item| item.datum.clone()));
                let post = async {
                    let body: Bytes = build(&batch)?.into();
                    let reply = transport.post(Sent::chunk(batch), body).await?;
                    judge::items(&transport.settings, &reply, &*read)
                };
                maybe_stored.post_once(&datums, post).await
            }
        };
        let service = BoxCloneService::new(tower::service_fn(post));
        let mut sink = udsink_core::batch_service(routable(&transport, convert), service)
            .chunks(1000, 1_000_000)
            .adaptive_concurrency(64)
            .timeout(transport.settings.timeout);
        if let Some(partition) = partition(&transport) {
            sink = sink.partition_by(partition);
        }
        Ok(sink)
    }
}

/// A converter that also refuses a message from which no URL can be made.
fn routable<T, E: Into<BoxError>, C: Fn(&Datum) -> Result<T, E>>(
    transport: &Arc<Transport>,
    convert: C,
) -> impl Fn(&Datum) -> Result<T, BoxError> + use<T, E, C> {
    let transport = transport.clone();
    move |datum| {
        // Converting comes first, because a message that is skipped needs no URL.
        let value = convert(datum).map_err(Into::into)?;
        transport.settings.route.texts(datum)?;
        Ok(value)
    }
}

/// Gives each URL a partition, if there can be several.
fn partition<T>(transport: &Arc<Transport>) -> Option<impl Fn(&Item<T>) -> String + use<T>> {
    if !transport.settings.route.depends_on_the_message() {
        return None;
    }
    let transport = transport.clone();
    Some(move |item: &Item<T>| transport.settings.route.partition(&item.datum))
}
