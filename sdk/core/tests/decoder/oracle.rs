//! What the property tests and the fuzzer both check.

use std::collections::HashMap;

use prost::Message;
use udsink::{Datum, SinkRequest};
use udsink_proto::Timestamp;
use udsink_proto::sink::v1::sink_request::Request;

/// Decodes `bytes` both ways, and says whether they made a datum. If they did, prost must find the
/// same values. If only prost takes them, they must be outside proto3.
pub(crate) fn agrees_with_prost(bytes: &[u8]) -> bool {
    let (datum, expected) = match (Datum::decode(bytes.to_vec().into()), Request::decode(bytes)) {
        (Ok(datum), expected) => (datum, expected.expect("prost refuses what the datum takes")),
        (Err(_), Err(_)) => return false,
        // prost skips groups, and does not look at the wire type of a map.
        (Err(error), Ok(_)) => {
            assert!(error.to_string().contains("wire type"), "{error}");
            return false;
        }
    };
    let nanos = |time: Timestamp| i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos);
    let time = |time: Option<Timestamp>| {
        let nanos = nanos(time?);
        let seconds = nanos.div_euclid(1_000_000_000).try_into().ok()?;
        chrono::DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)
    };
    assert_eq!(datum.id(), expected.id);
    assert_eq!(datum.value(), expected.value);
    assert_eq!(datum.keys().collect::<Vec<_>>(), expected.keys);
    assert_eq!(datum.event_time(), time(expected.event_time));
    let watermark = time(expected.watermark).filter(|time| time.timestamp_millis() != -1);
    assert_eq!(datum.watermark(), watermark);
    let headers = datum
        .headers()
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    assert_eq!(headers.collect::<HashMap<_, _>>(), expected.headers);
    for (name, value) in &expected.headers {
        assert_eq!(datum.header(name), Some(value.as_str()));
    }

    let metadata = expected.metadata.unwrap_or_default();
    macro_rules! assert_groups {
        ($found:expr, $expected:expr) => {
            assert_eq!($found.groups(), sorted($expected.keys()));
            for (name, group) in &$expected {
                assert_eq!($found.keys(name), sorted(group.key_value.keys()));
                for (key, value) in &group.key_value {
                    assert_eq!(&$found.value(name, key), value);
                }
            }
        };
    }
    assert_groups!(datum.user_metadata(), metadata.user_metadata);
    assert_groups!(datum.system_metadata(), metadata.sys_metadata);
    let retry_count = || {
        let count = metadata
            .sys_metadata
            .get("sink")?
            .key_value
            .get("retry_count")?;
        str::from_utf8(count).ok()?.parse().ok()
    };
    assert_eq!(datum.retry_count(), retry_count());

    let owned = SinkRequest::from(datum.clone());
    assert_eq!((&owned.id, &owned.value), (&expected.id, &expected.value));
    assert_eq!(
        (&owned.keys, &owned.headers),
        (&expected.keys, &expected.headers)
    );
    assert_eq!(
        (owned.watermark(), owned.retry_count()),
        (watermark, retry_count())
    );
    assert_eq!(
        (owned.fingerprint(), owned.trace_parent()),
        (datum.fingerprint(), datum.trace_parent())
    );
    assert_eq!(SinkRequest::from(Datum::from(owned.clone())), owned);
    true
}

fn sorted<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut names: Vec<_> = names.cloned().collect();
    names.sort();
    names
}
