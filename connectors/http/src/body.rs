//! A request's body, and the key by which the destination can recognise it.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::settings::Identity;
use udsink_core::{Batch, Datum};

/// The most that Stripe and others take.
const KEY_LEN: usize = 255;

pub(super) fn json_lines(values: &Batch<Box<RawValue>>) -> Vec<u8> {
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

pub(super) fn json_array(values: &Batch<Box<RawValue>>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&values.values().collect::<Vec<_>>())
}

pub(super) async fn gzip(body: Bytes) -> io::Result<Bytes> {
    let compress = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body)?;
        encoder.finish().map(Bytes::from)
    };
    tokio::task::spawn_blocking(compress).await?
}

/// One message's own key, or a digest of several. It is always fit for a header.
pub(super) fn idempotency_key(datums: &[Datum], identity: &Identity) -> String {
    let mut keys = datums.iter().map(
        |datum| match identity(datum).filter(|own| !own.is_empty()) {
            None => datum.identity().to_string(),
            Some(own) if own.len() <= KEY_LEN && own.iter().all(u8::is_ascii_graphic) => {
                String::from_utf8_lossy(&own).into_owned()
            }
            Some(own) => format!("{:x}", Sha256::digest(own)),
        },
    );
    if datums.len() == 1 {
        return keys.next().unwrap_or_default();
    }
    let add = |digest: Sha256, key| digest.chain_update(key).chain_update("\n");
    format!("{:x}", keys.fold(Sha256::new(), add).finalize())
}
