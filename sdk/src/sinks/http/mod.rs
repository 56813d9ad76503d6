//! The HTTP sink.

mod body;
mod builder;
mod client;
mod exchange;
mod reply;
mod secrets;
mod settings;
mod sinkers;

pub use builder::Http;
pub use reply::{HttpReply, Verdict};
