//! Collects JSON click events, and writes each window of them as one Parquet object.
//!
//! `OBJECT_URL` is `s3://BUCKET/PREFIX` or `file:///DIRECTORY`, and `STATE_DIR` holds the events
//! meanwhile. README.md has the rest.

mod bucket;
mod encode;
mod redact;

use std::{env, num::NonZero, time::Duration};

use chrono::{DateTime, NaiveDateTime, Utc};
use parquet_derive::ParquetRecordWriter;
use serde::{Deserialize, Deserializer};
use udsink::window::{Closed, Window, Windowed};
use udsink::{BoxError, Server, convert};

use crate::{bucket::Bucket, encode::encode};

/// Both the JSON and the file's schema, so an event that gets in can be written. Stored windows
/// are read with it too: make a new field an `Option`.
#[derive(Deserialize, ParquetRecordWriter)]
struct Click {
    user: String,
    url: String,
    referrer: Option<String>,
    #[serde(deserialize_with = "in_utc")]
    clicked_at: NaiveDateTime,
}

fn in_utc<'de, D: Deserializer<'de>>(json: D) -> Result<NaiveDateTime, D::Error> {
    let text = String::deserialize(json)?;
    let time = text.parse::<DateTime<Utc>>().map_err(|_| {
        serde::de::Error::custom("clicked_at needs a date, time and zone, as 2025-03-01T09:30:00Z")
    })?;
    Ok(time.naive_utc())
}

async fn deliver(bucket: &Bucket, window: Closed<Click>) -> Result<(), BoxError> {
    // A window can be delivered twice. Its start and id stay, so it replaces its own object.
    let folder = format!("date={}", window.start().date_naive());
    let mut upload = bucket.create(&folder, window.id());
    if let Err(error) = encode(&window, &mut upload).await {
        upload.abort().await;
        return Err(error);
    }
    let object = upload.finish().await?;
    tracing::info!(%object, rows = window.len(), "written");
    Ok(())
}

fn required(name: &str, what: &str) -> Result<String, String> {
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or(format!("set {name} to {what}"))
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let state = required("STATE_DIR", "a directory")?;
        let url = required("OBJECT_URL", "s3://BUCKET/PREFIX or file:///DIRECTORY")?;
        let bucket = Bucket::open(&url).map_err(|error| format!("OBJECT_URL: {error}"))?;
        let seconds = env::var("WINDOW_SECONDS").unwrap_or("86400".into());
        let seconds: NonZero<u64> = seconds
            .trim()
            .parse()
            .map_err(|_| "WINDOW_SECONDS must be a whole number of seconds, from 1")?;

        // The count keeps a busy day from filling the store, which would hold the source up.
        let window = Window::time(Duration::from_secs(seconds.get())).or_count(2_000_000);
        let handler = async move |window| deliver(&bucket, window).await;
        let sink = Windowed::options()
            .backoff(Duration::from_secs(1), Duration::from_secs(30))
            .open(state, window, convert::json, handler)
            .await?;
        Server::new(sink).start().await
    })
}
