//! Records in files. No file stays open between batches: each write locks its file and takes it as
//! it finds it, which is what lets streams, replicas and restarts share it.
//!
//! `sink` is the API, on `batch`. Its handler, `commit`, splits a batch into a `job` for each file,
//! which `append` or `latest` carries out on a blocking thread.

mod append;
mod appender;
mod commit;
mod disk;
mod format;
mod job;
mod latest;
mod layout;
mod lock;
mod name;
mod seen;
mod settings;
mod sink;
mod tail;

pub use format::{Csv, Format};
pub use sink::Files;
