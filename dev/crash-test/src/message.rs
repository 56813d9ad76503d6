//! The numbered messages. Everything in one follows from its number, so the audit can check each byte.

use udsink_proto::Timestamp;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

/// A JSON value of 256 bytes.
pub fn value(number: u64) -> String {
    let noise = format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    format!(r#"{{"n":"{number:012}","pad":"{}xxx"}}"#, noise.repeat(14))
}

/// The number of a value that is whole.
pub fn number(line: &[u8]) -> Option<u64> {
    let number = str::from_utf8(line.get(6..18)?).ok()?.parse().ok()?;
    (value(number).as_bytes() == line).then_some(number)
}

/// The message, as the engine sends it. Ids come round again, as they do after a source is reset.
pub fn request(number: u64, retry_count: u32) -> Request {
    let key_value = [("retry_count".into(), retry_count.to_string().into())].into();
    Request {
        id: format!("in-{}-0", number % 1000),
        keys: vec![format!("k{}", number % 4)],
        value: value(number).into(),
        event_time: Some(Timestamp {
            seconds: 1_700_000_000 + (number / 1000).cast_signed(),
            nanos: (number % 1000) as i32 * 1_000_000,
        }),
        metadata: Some(Metadata {
            sys_metadata: [("sink".into(), KeyValueGroup { key_value })].into(),
            ..Metadata::default()
        }),
        ..Request::default()
    }
}
