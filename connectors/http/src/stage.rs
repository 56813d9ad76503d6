//! A stage that posts messages, and makes their new values from the reply.

use bytes::Bytes;
use udsink_core::adapter::NewValue;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Datum};

use crate::builder::Http;
use crate::judge;
use crate::reply::HttpReply;
use crate::settings::Settings;
use crate::sinkers::InChunks;
use crate::transport::JSON;

/// A reply may be far longer than its request. This many large embeddings stay under its limit.
const CHUNK_LEN: usize = 100;

impl Http {
    /// Makes a [stage](udsink_core::stage()) that posts chunks, and gives each message a new value
    /// from the reply. End it with [`then`](udsink_core::adapter::Adapter::then).
    ///
    /// `convert` and `build` make the request, as for [`batch`](Self::batch). `read` gets a 2xx
    /// reply and the request's messages, and gives a [new value](NewValue) for each, in their
    /// order. If it fails, or gives another number of values, the request is tried again. To refuse
    /// only some messages, give a `Result` for each. Any other status means what it does for a sink.
    ///
    /// ```
    /// use serde_json::json;
    /// use udsink::{convert, sinks::Http};
    ///
    /// let translate = Http::new("https://translate.example.com/v1/to-french").stage(
    ///     convert::utf8,
    ///     |texts| Ok(json!(Vec::from_iter(texts.values())).to_string()),
    ///     |reply, _texts| reply.json::<Vec<String>>(),
    /// )?;
    /// let sink = translate.then(Http::new("https://example.fr/comments").each(convert::bytes)?);
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    ///
    /// A chunk has up to 100 messages and 1 MB of values, and up to 64 go at once. A reply may have
    /// 16 MiB. `read` takes the place of [`read_items`](Self::read_items).
    pub fn stage<T, E, B, V>(
        self,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        build: impl Fn(&Batch<T>) -> Result<B, BoxError> + Send + Sync + 'static,
        read: impl Fn(&HttpReply, &Batch<T>) -> Result<Vec<V>, BoxError> + Send + Sync + 'static,
    ) -> Result<InChunks<T, Bytes>, SetupError>
    where
        T: Send + Sync + 'static,
        E: Into<BoxError> + 'static,
        B: Into<Bytes>,
        V: NewValue,
    {
        let new_values = move |_: &Settings, reply: &HttpReply| {
            let values = read(reply, reply.batch()?);
            let results = values.map(|values| values.into_iter().map(V::into_value).collect());
            judge::each(reply, "reading the reply", results)
        };
        let http = self.with(|settings| settings.has_reader = true);
        let stage = http.chunked(JSON, convert, build, new_values)?;
        Ok(stage.chunks(CHUNK_LEN, 1_000_000))
    }
}
