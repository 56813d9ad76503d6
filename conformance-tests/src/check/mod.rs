mod error;
mod judge;
mod options;
mod payloads;
mod repeat;
mod run;
mod select;

pub use self::{error::Error, options::Check};
