//! Sinks for HTTP endpoints, OpenSearch and Elasticsearch.
//!
//! Use them through the crate `udsink`, with its feature `http`.

mod body;
mod builder;
mod client;
mod download;
mod opensearch;
mod reply;
mod report;
mod route;
mod secrets;
mod settings;
mod sinkers;
mod token;
mod verdict;

/// What the crate `udsink` has in `udsink::sinks`.
pub mod sinks {
    #[doc(no_inline)]
    pub use http::{HeaderMap, Method, StatusCode};
    #[doc(no_inline)]
    pub use reqwest::Url;

    pub use crate::builder::Http;
    pub use crate::opensearch::{BulkAction, OpenSearch};
    pub use crate::reply::HttpReply;
    pub use crate::token::BearerToken;
    pub use crate::verdict::Verdict;
}

/// What the crate `udsink` has in `udsink::stages`.
pub mod stages {}
