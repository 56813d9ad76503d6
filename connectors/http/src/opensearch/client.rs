//! The `_bulk` API, for a handler of the user's own.

use bytes::Bytes;
use http::Method;
use reqwest::Url;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Item};

use super::action::{self, BulkAction};
use super::answer::Written;
use super::builder::{OpenSearch, point_at_bulk, without_bulk};
use super::reply;
use crate::client::HttpClient;
use crate::judge;
use crate::reply::{HttpReply, Sent};

/// Writes to OpenSearch or Elasticsearch from a [`batch`](udsink_core::batch()) handler of your own.
///
/// It is for a sink that has to ask the server something before it can make its actions, or that
/// needs each action's result. For any other, use [`OpenSearch::actions`].
///
/// ```
/// use udsink::sinks::{BulkAction, OpenSearch};
/// use udsink::{Batch, BoxError, Datum};
///
/// let search = OpenSearch::new("http://search:9200/products").client()?;
/// let action = |datum: &Datum| Ok::<_, BoxError>(BulkAction::index(datum.value()));
/// let sink = udsink::batch(action, async move |actions: Batch<BulkAction>| {
///     let results = search.bulk(actions).await?;
///     Ok(Vec::from_iter(results.into_iter().map(|result| result.map(drop))))
/// });
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Debug, Clone)]
pub struct SearchClient {
    http: HttpClient,
    bulk_url: Url,
}

impl OpenSearch {
    /// Makes a client, in place of a sink.
    pub fn client(self) -> Result<SearchClient, SetupError> {
        let http = self.0.no_idempotency_key().classify(classify);
        let mut http = http.client()?;
        let mut bulk_url = http.base.url.clone();
        point_at_bulk(&mut bulk_url, http.transport.settings.timeout);
        let path = without_bulk(&http.base.url).to_owned();
        http.base.url.set_path(&path);
        http.base.url.set_query(None);
        Ok(SearchClient { http, bulk_url })
    }
}

impl SearchClient {
    /// Sends the actions in one request, and gives a result for each.
    ///
    /// The errors are those that [`OpenSearch`]'s own sink acts on, so a handler should return them
    /// as they are.
    pub async fn bulk(
        &self,
        actions: Batch<BulkAction>,
    ) -> Result<Vec<Result<Written, BoxError>>, BoxError> {
        let mut results = Vec::new();
        let mut places = Vec::new();
        let mut valid = Vec::new();
        for item in actions.iter() {
            let mut action = item.value.clone();
            match action.complete(&item.datum) {
                Ok(()) => {
                    places.push(results.len());
                    results.push(Err("the action was not sent".into()));
                    valid.push(Item::new(action, item.datum.clone()));
                }
                Err(poison) => results.push(Err(poison.into())),
            }
        }
        let Some(valid) = Batch::new(valid) else {
            return Ok(results);
        };
        let body = action::body(&valid)?.into();
        let mut target = self.http.base.clone();
        target.url = self.bulk_url.clone();
        let sent = Sent::chunk(valid);
        let reply = self
            .http
            .send(Method::POST, target, sent, Some(body))
            .await?;
        let answers = judge::each(&reply, "reading the reply", reply::read(&reply))?;
        for (place, answer) in places.into_iter().zip(answers) {
            results[place] = answer;
        }
        Ok(results)
    }

    /// Makes any other request, below the URL's path and without its query.
    ///
    /// This is [`HttpClient::request`], except that it also gives a 400, 403 or 404 as a reply.
    /// The server uses those to say that an index exists, may not be read, or does not exist.
    pub async fn request(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Bytes>,
    ) -> Result<HttpReply, BoxError> {
        self.http.request(method, path, body).await
    }
}

fn classify(reply: &HttpReply) -> Result<(), BoxError> {
    match reply.status().as_u16() {
        400 | 403 | 404 if reply.datums().is_empty() => Ok(()),
        _ => reply::classify(reply),
    }
}
