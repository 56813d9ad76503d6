//! The sink for OpenSearch and Elasticsearch.

mod action;
mod answer;
mod builder;
mod reply;

pub use action::BulkAction;
pub use builder::OpenSearch;
