//! A request's body, and the key by which the destination can recognise it.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use udsink_core::{Batch, Datum};

use crate::settings::OwnKey;

/// The most that Stripe and others take.
const KEY_LEN: usize = 255;

pub(crate) fn json_lines(values: &Batch<Box<RawValue>>) -> Vec<u8> {
    let mut body = Vec::with_capacity(values.values().map(|json| json.get().len() + 1).sum());
    for json in values.values() {
        // In valid JSON, a line break can only be white space.
        for piece in json.get().split(['\n', '\r']) {
            body.extend_from_slice(piece.as_bytes());
        }
        body.push(b'\n');
    }
    body
}

pub(crate) fn json_array(values: &Batch<Box<RawValue>>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&values.values().collect::<Vec<_>>())
}

pub(crate) async fn gzip(body: Bytes) -> io::Result<Bytes> {
    let compress = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body)?;
        encoder.finish().map(Bytes::from)
    };
    tokio::task::spawn_blocking(compress).await?
}

/// One message's own key, or a digest of several. It is always fit for a header.
pub(crate) fn idempotency_key(datums: &[Datum], own_key: &OwnKey) -> String {
    if let [datum] = datums {
        return key_of(datum, own_key);
    }
    let mut digest = Sha256::new();
    for datum in datums {
        digest.update(key_of(datum, own_key));
        digest.update("\n");
    }
    format!("{:x}", digest.finalize())
}

fn key_of(datum: &Datum, own_key: &OwnKey) -> String {
    let own = own_key(datum).unwrap_or_default();
    if own.is_empty() {
        datum.identity().to_string()
    } else if own.len() <= KEY_LEN && own.iter().all(u8::is_ascii_graphic) {
        String::from_utf8_lossy(&own).into_owned()
    } else {
        format!("{:x}", Sha256::digest(own))
    }
}
