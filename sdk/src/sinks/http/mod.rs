//! The HTTP sink.

mod body;
mod builder;
mod client;
mod download;
mod reply;
mod report;
mod route;
mod secrets;
mod settings;
mod sinkers;
mod token;
mod verdict;

pub use builder::Http;
pub use reply::HttpReply;
pub use token::BearerToken;
pub use verdict::Verdict;
