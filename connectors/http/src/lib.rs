//! Sinks for HTTP endpoints, OpenSearch and Elasticsearch.
//!
//! Use them through the crate `udsink`, with its feature `http`.

mod auth;
mod body;
mod builder;
mod client;
mod download;
mod judge;
mod maybe_stored;
mod not_sent;
mod opensearch;
mod refusal;
mod reply;
mod report;
mod route;
mod secrets;
mod settings;
mod sinkers;
mod stage;
mod tls;
mod token;
mod transport;
mod verdict;

/// What the crate `udsink` has in `udsink::sinks`.
pub mod sinks {
    #[doc(no_inline)]
    pub use http::{HeaderMap, Method, StatusCode};
    #[doc(no_inline)]
    pub use reqwest::Url;

    pub use crate::builder::Http;
    pub use crate::client::HttpClient;
    pub use crate::opensearch::{BulkAction, OpenSearch, SearchClient, Written};
    pub use crate::reply::HttpReply;
    pub use crate::token::BearerToken;
    pub use crate::verdict::Verdict;
}
