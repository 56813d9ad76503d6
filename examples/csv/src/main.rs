//! Writes JSON values to one CSV file for each key path, under `OUT_DIR`.
//!
//! A file's first message gives it its columns. A message with a new field starts a new file, which
//! has a column for it. A value that is not an object or an array of objects goes to the fallback sink.

use udsink::sinks::{Csv, Files};
use udsink::{BoxError, Server};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let root =
            std::env::var_os("OUT_DIR").ok_or("set OUT_DIR to the directory for the files")?;
        Server::new(Files::by_key(root, Csv::new())?).start().await
    })
}
