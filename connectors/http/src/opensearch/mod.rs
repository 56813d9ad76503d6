//! The sink for OpenSearch and Elasticsearch.

mod action;
mod answer;
mod builder;
mod cause;
mod client;
mod reply;

pub use action::BulkAction;
pub use answer::Written;
pub use builder::OpenSearch;
pub use client::SearchClient;
