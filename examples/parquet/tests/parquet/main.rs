//! These need the `udsink` command, built in the same target directory, and `duckdb` on the path.
//! Those on S3 also need SeaweedFS's `weed`.

mod directory;
mod gate;
mod read;
mod replies;
mod s3;
mod server;
mod sink;
